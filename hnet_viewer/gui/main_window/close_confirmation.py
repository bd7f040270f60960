"""Dialogs that confirm closing the window while there is unsaved or unfinished work."""

from collections.abc import Callable
from functools import partial

from hnet_viewer.engine.state.dirty_tracker import TrackedDocument
from hnet_viewer.gui.controllers.documents import describe_draft
from hnet_viewer.gui.main_window.actions import WindowActions
from hnet_viewer.gui.widgets import dialogs
from hnet_viewer.gui.widgets.dialogs import StandardButton


def confirm_close(actions: WindowActions) -> bool:
    """Ask about unsaved work, and return whether the window may close.

    Nothing is discarded unless the result is true.
    """
    services, confirm = actions.services, partial(dialogs.ask_confirmation, actions.window)
    if services.trainer.is_busy and not confirm("The model is still learning. Stop it and close?"):
        return False
    if services.inputs.has_unlearned_views and not confirm(
        "A recording is not learned yet. Discard it and close?"
    ):
        return False
    if not (_confirm_unsaved_models(actions) and _confirm_unsaved_drafts(actions)):
        return False
    services.inputs.stop_recording()
    services.inputs.discard_recordings(*services.inputs.unlearned_recordings)
    return True


def _confirm_unsaved_models(actions: WindowActions) -> bool:
    """Offer to save each model that is not on disk. Return false if the user cancels."""
    models = actions.services.models
    models.finish_writes()
    models.refresh_listings()
    return all(
        _prompt_to_save(
            actions,
            f"Your model “{models.listings[key].name}” is not saved.",
            partial(lambda key: key not in models.saved_keys, key),
            partial(actions.documents.save_model, model),
        )
        for key, model in models.unwritten_models.copy().items()
    )


def _confirm_unsaved_drafts(actions: WindowActions) -> bool:
    """Offer to save the lesson and the workspace, and to retain earlier drafts.

    Return false if the user cancels.
    """
    controller, documents = actions.services.controller, actions.documents
    dirty_tracker = controller.dirty_tracker

    def is_draft(document: TrackedDocument) -> bool:
        return any(document is draft for draft in dirty_tracker.dirty_documents)

    def is_open(document: TrackedDocument) -> bool:
        return document is controller.latest_workspace or bool(
            controller.lesson_progress and document is controller.lesson_progress.lesson
        )

    if controller.lesson_progress and not _prompt_to_save(
        actions,
        "Your lesson is not saved.",
        partial(dirty_tracker.is_dirty, controller.lesson_progress.lesson),
        documents.save_lesson,
    ):
        return False
    if not _prompt_to_save(
        actions,
        "Your workspace, with its drawing, scene and baseline, is not saved.",
        partial(dirty_tracker.is_dirty, controller.workspace),
        documents.save_workspace,
    ):
        return False

    retained_drafts = [draft for draft in dirty_tracker.dirty_documents if not is_open(draft)]
    if retained_drafts:
        names = "; ".join(map(describe_draft, retained_drafts[-3:]))
        if len(retained_drafts) > 3:
            names += "; …"
        question = f"Earlier work is not saved: {names}. Keep it for the next session?"
        answer = dialogs.ask_question(
            actions.window,
            question,
            StandardButton.Yes,
            StandardButton.Discard,
            StandardButton.Cancel,
        )
        if answer not in (StandardButton.Yes, StandardButton.Discard):
            return False
        retained_drafts = retained_drafts if answer == StandardButton.Yes else []
    for draft in actions.autosave.find_unwritten_drafts() if retained_drafts else ():
        if not is_open(draft):
            problem = f"The autosave of {describe_draft(draft)} failed; the disk may be full."
            save = partial(documents.save_to_file, draft, reuse_path=False)
            if not _prompt_to_save(actions, problem, partial(is_draft, draft), save):
                return False
            retained_drafts = [other for other in retained_drafts if other is not draft]
    for draft in dirty_tracker.dirty_documents:
        if not any(draft is other for other in retained_drafts):
            dirty_tracker.discard_changes(draft)
    return True


def _prompt_to_save(
    actions: WindowActions, message: str, is_unsaved: Callable[[], bool], save: Callable[[], None]
) -> bool:
    """Return whether the work is now saved, or the user has agreed to discard it."""
    jobs = actions.services.controller.jobs
    jobs.wait_for_saves()
    if not is_unsaved():
        return True
    question = f"{message} Save it first?"
    answer = dialogs.ask_question(
        actions.window, question, StandardButton.Save, StandardButton.Discard, StandardButton.Cancel
    )
    if answer == StandardButton.Save:
        save()
        jobs.wait_for_saves()
    return answer == StandardButton.Discard or (answer == StandardButton.Save and not is_unsaved())
