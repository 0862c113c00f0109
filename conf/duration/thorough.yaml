# @package _global_
epochs: 100
