# @package _global_
epochs: 28
