# About twice as quick to train and to predict with.
encoder: resnet18
