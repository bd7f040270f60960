"""Camera capture through OpenCV.

Qt Multimedia is unsuitable: on macOS it requests camera permission only if Python itself is
bundled with a usage description, although the system accepts that of the terminal.
"""

import sys
import threading
import time

import cv2
lazy import AVFoundation
lazy from cv2_enumerate_cameras import enumerate_cameras

from hnet_viewer.data.io.images import WorkingImage, convert_video_frame
from hnet_viewer.errors import InputError

# Camera indices depend on the backend. DirectShow opens faster than the Windows default.
_BACKEND = {"win32": cv2.CAP_DSHOW, "darwin": cv2.CAP_AVFOUNDATION}.get(sys.platform, cv2.CAP_V4L2)
_FRAME_TIMEOUT_SECONDS = 3.0
_POLL_INTERVAL_SECONDS = 0.02


def list_cameras() -> dict[int, str]:
    """Return the names of the connected cameras by index, without opening any."""
    return dict(sorted((camera.index, camera.name) for camera in enumerate_cameras(_BACKEND)))


class Camera:
    """An open camera. Its calls can block for seconds, so do not use it on the GUI thread.

    Setting `stop_event` ends a wait for permission or for a frame with an `InputError`.
    """

    def __init__(self, index: int, stop_event: threading.Event) -> None:
        self._name, self._stop_event = f"camera {index}", stop_event
        if sys.platform == "darwin" and not _request_macos_permission(stop_event):
            raise InputError(
                f"{self._name}: not permitted. Allow the program that started HNet Viewer, such as "
                "Terminal, in System Settings → Privacy & Security → Camera"
            )
        self._capture = cv2.VideoCapture(index, _BACKEND)
        if not self._capture.isOpened():
            raise InputError(
                f"{self._name}: not found, in use by another program, or not permitted"
            )

    def read_frame(self) -> WorkingImage:
        """Return the next frame, or raise `InputError` after `_FRAME_TIMEOUT_SECONDS`.

        Failed reads are retried, because cameras drop frames at startup and on a busy bus.
        """
        deadline = time.monotonic() + _FRAME_TIMEOUT_SECONDS
        while True:
            has_frame, frame = self._capture.read()
            if has_frame:
                rgb = cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
                return convert_video_frame(rgb, (rgb.shape[1], rgb.shape[0]))
            if time.monotonic() > deadline or self._stop_event.wait(_POLL_INTERVAL_SECONDS):
                raise InputError(
                    f"{self._name}: sends no frames: disconnected, or in use by another program"
                )

    def close(self) -> None:
        """Release the device."""
        self._capture.release()


def _request_macos_permission(stop_event: threading.Event) -> bool:
    """Request camera access, block until the response, and return whether it is granted.

    OpenCV would request it and fail without waiting. macOS prompts the user only once.
    """
    responses: list[bool] = []
    AVFoundation.AVCaptureDevice.requestAccessForMediaType_completionHandler_(
        AVFoundation.AVMediaTypeVideo, lambda granted: responses.append(granted)
    )
    while not responses and not stop_event.wait(_POLL_INTERVAL_SECONDS):
        pass
    return any(responses)
