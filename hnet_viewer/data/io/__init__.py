"""Image, video, camera and archive I/O."""
