# @package _global_
# The experiment's duration, or else one that suits the initial weights and the labels.
{}
