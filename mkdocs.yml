# `make docs` builds the manual into build/site.
site_name: ppfdt
site_dir: build/site
strict: true
use_directory_urls: false  # so that the site can be read from local files
hooks: [docs/tools/hooks.py]
exclude_docs: /tools/
extra_css: [style.css]

theme:
  name: material
  font: false  # readers' browsers fetch nothing from a third party
  features: [navigation.sections, navigation.footer, content.code.copy]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # GitHub's spelling of anchors, so that one link serves in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warnings: false}  # a docstring may leave out what is obvious
            extensions: [docs/tools/parameters.py]
            filters: ["!^_"]
            heading_level: 2
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - Home: index.md
      - tutorial.md
      - glossary.md
      - errors.md
      - limits.md
  - Protecting rows: [privacy.md, counts.md, noise.md, owners.md]
  - Learning: [tables.md, streams.md, weights.md, forest.md]
  - Using a model: [evaluation.md, explain.md, model-files.md]
  - Files and integrations: [cli.md, files.md, pipes.md, onnx.md, dask.md, river.md]
  - Background: [method.md, proofs.md, paper.md, accuracy.md, performance.md]
  - Reference:
      - api.md
      - sampled-reports.md
      - Changelog: CHANGELOG.md
      - Contributing: CONTRIBUTING.md
