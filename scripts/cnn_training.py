"""Training of the comparison CNN by backpropagation. It requires PyTorch.

The CNN gets the data of the pretrained robust model: the same training views, the same
augmentation and contrast normalization, and the same training split of the default clutter.
"""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.random import Generator
from torch import nn

from hnet_viewer.analysis.cnn import CNN_STRIDE, Cnn, CnnLayer, standardize_images
from hnet_viewer.arrays import Array
from hnet_viewer.data.object_set import ObjectSet
from hnet_viewer.data.preparation.views import PATCH_SIZE
from hnet_viewer.network.recipe import RECIPES
from hnet_viewer.network.training.augmentation import render_augmented_mosaic, sample_systematic
from hnet_viewer.network.training.background_sampling import (
    BackgroundSampler,
    prepare_backgrounds,
    split_backgrounds,
)
from hnet_viewer.network.training.sampling import TrainingSampler
from hnet_viewer.progress import ignore_progress

SEED = 0
STEP_COUNT = 3000
MAX_LEARNING_RATE, MOMENTUM, WEIGHT_DECAY = 0.01, 0.9, 0.005
CLUTTER_MOSAIC_COUNT = 132
"""As many as the robust model's training renders."""


def train_cnn(objects: ObjectSet) -> Cnn:
    """Train the CNN on all views of `objects`, by SGD on the cross-entropy, on one thread."""
    torch.set_num_threads(1)
    torch.manual_seed(SEED)
    network = build_network(len(objects.labels)).to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(
        network.parameters(), MAX_LEARNING_RATE, MOMENTUM, weight_decay=WEIGHT_DECAY
    )
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, MAX_LEARNING_RATE, STEP_COUNT, pct_start=0.1, cycle_momentum=False
    )
    for step, (inputs, classes) in enumerate(
        _generate_batches(objects, np.random.default_rng(SEED))
    ):
        logits = network(torch.from_numpy(inputs[:, None]))
        loss = nn.functional.cross_entropy(logits, torch.from_numpy(classes))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
        if step % 500 == 0:
            print(f"Step {step} of {STEP_COUNT}: loss {loss.item():.3f}", flush=True)
    layer1, layer2, output = (
        CnnLayer(*(np.ascontiguousarray(array.detach()) for array in (module.weight, module.bias)))
        for module in network
        if isinstance(module, nn.Conv2d)
    )
    return Cnn((layer1, layer2, output), objects.labels)


def build_network(class_count: int) -> nn.Sequential:
    """Return the untrained network. Its last convolution spans the input, so it is dense."""
    return nn.Sequential(
        nn.Conv2d(1, 12, 7, padding="same", padding_mode="replicate"),
        nn.MaxPool2d(CNN_STRIDE),  # Max pooling commutes with ReLU, and this order is faster.
        nn.ReLU(),
        nn.Conv2d(12, 24, 3, padding="same", padding_mode="replicate"),
        nn.MaxPool2d(CNN_STRIDE),
        nn.ReLU(),
        nn.Conv2d(24, class_count, PATCH_SIZE // CNN_STRIDE**2),
        nn.Flatten(),
    )


def _generate_batches(objects: ObjectSet, rng: Generator) -> Iterator[tuple[Array, Array]]:
    """Yield `STEP_COUNT` batches: the windows of one augmented mosaic, and their class indices."""
    backgrounds, _ = split_backgrounds(prepare_backgrounds(()))
    clutter = BackgroundSampler(backgrounds).sample_mosaics(
        CLUTTER_MOSAIC_COUNT, rng, ignore_progress
    )
    sampler = TrainingSampler.from_objects(objects, objects.labels, RECIPES["robust"])
    grid = sampler.mosaic_grid
    corners = grid.tile_corners + (grid.tile_size - PATCH_SIZE) // 2
    for _ in range(STEP_COUNT):
        indices = sample_systematic(sampler.weights, len(grid), rng)
        poses = [sampler.poses[index] for index in indices]
        (mosaic,) = standardize_images(
            render_augmented_mosaic(poses, grid, clutter, rng).image[None]
        )
        windows = [mosaic[y : y + PATCH_SIZE, x : x + PATCH_SIZE] for x, y in corners]
        yield np.array(windows), sampler.pose_classes[indices]
