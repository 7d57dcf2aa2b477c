"""YOLOv3-SPP, the paper's object detector. Importing this registers it."""

from tell.encoders.yolo import detector  # noqa: F401
