"""Write files safely, and show users' text harmlessly."""
