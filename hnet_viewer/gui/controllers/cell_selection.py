"""Selection of the cell that the tuning page records from, with its preferred stimulus."""

from hnet_viewer.analysis.tuning import create_default_stimulus
from hnet_viewer.data.stimuli import Stimulus
from hnet_viewer.engine.pipeline.jobs import Job, JobKind
from hnet_viewer.engine.tuning_setup import (
    find_preferred_stimulus,
    find_strongest_unit,
    get_tuning_setup,
    select_cell,
)
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.network.plane_names import PlaneAddress


def record_from_cell(
    controller: WorkspaceController, address: PlaneAddress, use_strongest_unit: bool = False
) -> None:
    """Select the cell at `address`, and present its preferred stimulus.

    Beyond layer 1, a job searches for that stimulus first. With `use_strongest_unit`, it also
    chooses the unit within the class of `address`.
    """
    workspace, setup = controller.workspace, get_tuning_setup(controller.workspace)
    model = workspace.model

    def search_stimulus(job: Job) -> tuple[PlaneAddress, Stimulus]:
        cell = find_strongest_unit(model, address) if use_strongest_unit else address
        return cell, find_preferred_stimulus(model, cell)

    def apply_selection(selection: tuple[PlaneAddress, Stimulus]) -> None:
        current = controller.workspace
        if current.document_id is workspace.document_id and selection[0].is_in_model(current.model):
            controller.update_view(**select_cell(current, *selection))

    if address.layer:
        controller.jobs.start_job(
            "Finding the preferred stimulus",
            search_stimulus,
            apply_selection,
            JobKind.STIMULUS_SEARCH,
        )
        return
    controller.jobs.cancel_jobs(JobKind.STIMULUS_SEARCH)
    kind = setup.settings.stimulus.kind
    if setup.address.layer or kind == "object":
        kind = "grating"
    apply_selection((address, create_default_stimulus(model, address, kind)))
