"""Image decoding, archives, directory layouts, preprocessing, datasets and augmentation."""
