"""Container for the controllers of one main window."""

from hnet_viewer.gui.controllers.inputs import InputController
from hnet_viewer.gui.controllers.lessons import LessonController
from hnet_viewer.gui.controllers.models import ModelListController
from hnet_viewer.gui.controllers.refitter import RefitController
from hnet_viewer.gui.controllers.trainer import TrainingController
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.controllers.write_queue import WriteQueue


class AppServices:
    """The controllers and the write queue that a main window shares among its widgets.

    Offscreen rendering has only a `WorkspaceController`, so panels cannot use these.
    """

    def __init__(self, controller: WorkspaceController) -> None:
        self.controller = controller
        self.write_queue = WriteQueue(controller.failed.emit)
        self.models = ModelListController(controller, self.write_queue)
        self.trainer = TrainingController(controller, self.models, self.write_queue)
        self.refitter = RefitController(controller, self.models, self.write_queue, self.trainer)
        self.inputs = InputController(controller)
        self.lessons = LessonController(controller)
