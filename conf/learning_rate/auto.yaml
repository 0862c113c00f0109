# @package _global_
# The experiment's learning rate, or else the optimizer's own.
{}
