# @package _global_
# The experiment's batch size, or else 4: an epoch has a set number of crops, so larger batches take fewer steps.
{}
