architecture: unet
