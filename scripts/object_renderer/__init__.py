"""Generator of the built-in objects: signed distance models, textures and a software renderer."""
