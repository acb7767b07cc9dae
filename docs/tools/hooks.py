"""MkDocs hooks that add the pages at the top of the repository to the site."""

from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]
TOP_PAGES = {
    "README.md": "index.md",
    "CHANGELOG.md": "CHANGELOG.md",
    "CONTRIBUTING.md": "CONTRIBUTING.md",
}


def on_files(files, config):
    """Add each top page. On the site it lies beside the others, so its links lose ``docs/``."""
    for source, name in TOP_PAGES.items():
        text = (ROOT / source).read_text(encoding="utf-8")
        text = text.replace("](docs/", "](").replace("](README.md", "](index.md")
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown, page, config, files):
    """Point the other pages' links to the top pages at where those lie on the site."""
    for source, name in TOP_PAGES.items():
        markdown = markdown.replace(f"](../{source}", f"]({name}")
    return markdown
