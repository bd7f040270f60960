"""Preparation of training views from dataset images: segmentation, cropping and scaling."""
