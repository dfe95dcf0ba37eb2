"""What makes the steps that the verdict samples."""
