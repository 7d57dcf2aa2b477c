"""Darknet's file formats, written with none of the code under test."""

import re
import struct

import numpy as np
import torch

ANCHORS = "10,13, 16,30, 33,23, 30,61, 62,45, 59,119, 116,90, 156,198, 373,326"


def describe_network():
    """YOLOv3-SPP in the syntax of a .cfg, with Darknet's own layer numbers in its routes."""

    def conv(filters, size, stride=1, rest="batch_normalize=1 activation=leaky"):
        return [f"[convolutional] filters={filters} size={size} stride={stride} pad=1 {rest}"]

    def head(filters, pairs, mask):
        output = conv(255, 1, rest="activation=linear")
        found = f"[yolo] mask={mask} anchors={ANCHORS.replace(' ', '')} classes=80 num=9"
        return [*(conv(filters, 1) + conv(2 * filters, 3)) * pairs, *output, found]

    layers = ["[net] width=416 height=416 channels=3", *conv(32, 3)]
    for filters, blocks in ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4)):
        block = [*conv(filters // 2, 1), *conv(filters, 3), "[shortcut] from=-3 activation=linear"]
        layers += conv(filters, 3, 2) + block * blocks
    layers += conv(512, 1) + conv(1024, 3) + conv(512, 1)
    for size, then in ((5, "77"), (9, "77"), (13, "82,80,78,77")):
        layers += [f"[maxpool] stride=1 size={size}", f"[route] layers={then}"]
    layers += head(512, 2, "6,7,8")
    for start, filters, joined, mask in ((86, 256, "92,61", "3,4,5"), (98, 128, "104,36", "0,1,2")):
        layers += [f"[route] layers={start}", *conv(filters, 1), "[upsample] stride=2"]
        layers += [f"[route] layers={joined}", *head(filters, 3, mask)]
    return " ".join(layers).replace(" ", "\n") + "\n"


def seeded_tensors(description):
    """By Ultralytics' names, in Darknet's order. They are scaled so that the output depends on the photo."""
    random, tensors, widths = np.random.default_rng(0), {}, [3]
    sections = re.findall(r"\[(\w+)\]([^\[]*)", description)[1:]

    def uniform(low, high, *shape):
        return torch.from_numpy(random.random(shape, np.float32)).mul_(high - low).add_(low)

    for number, (kind, body) in enumerate(sections):
        keys, width = dict(line.split("=") for line in body.split()), widths[-1]
        if kind == "route":
            width = sum(widths[int(each) + 1] for each in keys["layers"].split(","))
        elif kind == "convolutional":
            width, size, name = int(keys["filters"]), int(keys["size"]), f"module_list.{number}"
            bound = (5.5 / (widths[-1] * size**2)) ** 0.5
            if "batch_normalize" in keys:
                gain = 0.25 if sections[number + 1][0] == "shortcut" else 1
                tensors[f"{name}.BatchNorm2d.bias"] = uniform(-0.05, 0.05, width)
                tensors[f"{name}.BatchNorm2d.weight"] = uniform(0.8, 1.2, width) * gain
                tensors[f"{name}.BatchNorm2d.running_mean"] = uniform(-0.05, 0.05, width)
                tensors[f"{name}.BatchNorm2d.running_var"] = uniform(0.8, 1.2, width)
            else:  # so that few candidates pass
                tensors[f"{name}.Conv2d.bias"] = torch.tensor([0, 0, 0, 0, -0.8, 1, 1, 1, *[-4] * 77] * 3)
                bound *= 0.4
            tensors[f"{name}.Conv2d.weight"] = uniform(-bound, bound, width, widths[-1], size, size)
        widths.append(width)
    return tensors


def write_weights(path, tensors, header=None):
    with path.open("wb") as file:
        file.write(header or struct.pack("<3iq", 0, 2, 0, 32_013_312))
        for tensor in tensors.values():
            tensor.numpy().astype("<f4", copy=False).tofile(file)
    return path


def write_checkpoint(path, tensors, **options):
    """As Ultralytics' training saved one."""
    others = {"epoch": -1, "best_fitness": np.array([0.5]), "training_results": None, "optimizer": None}
    torch.save(others | {"model": tensors}, path, **options)
    return path
