"""Images in class folders, with JSON sidecars, or with no labels at all."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from shardwright.dataset.sample import Note, warning
from shardwright.sources.fields import roles
from shardwright.sources.files import meanings
from shardwright.sources.files.listing import Branch, Listing
from shardwright.sources.files.second_images import refuse_second_images
from shardwright.sources.files.survey import Survey
from shardwright.sources.folders import patterns
from shardwright.sources.folders.doubts import WouldBeClasses, class_folders
from shardwright.sources.folders.reader import FolderReader
from shardwright.sources.folders.study import FolderStudy, study_folders
from shardwright.sources.plan import Claim, Fact, Found, Kind, LabelOrigin, Plan, Rank
from shardwright.sources.request import choices, some
from shardwright.sources.tables.discover import find_tables
from shardwright.text import printable


@dataclass(frozen=True)
class FolderKind(Kind):
    """A subclass's claim has its name for people, and a `FolderStudy`, as its findings."""

    takes = ("label_pattern", "split_field")

    reader: FolderReader

    @classmethod
    def plan(cls, survey: Survey, claim: Claim) -> Plan:
        kind, study = claim.findings
        request, reader = survey.request, study.reader
        notes = [*_facts(study), *study.field_notes]
        goes_by_folders = claim.rank is Rank.FOLDER_NAMES and not reader.pattern
        if goes_by_folders and request.kind is None and request.wants_labels:
            classes = WouldBeClasses(survey, reader.layout, study.sample_folders)
            classes.refuse_doubts()
            notes += classes.warnings()
        if study.labels_from is LabelOrigin.NOWHERE and request.wants_labels:
            if request.kind is None:
                survey.once(find_tables).refuse_unread_sheets()
            if command := patterns.file_names_command(survey):
                notes.append(warning("The file names seem to hold labels." + choices(command)))
        roles.check_flags(reader.sidecar_fields, request, f"the sidecars in {printable(request.path)}")
        if request.kind is None:
            refuse_second_images(survey.images(), request, cls.name)
        notes += _splits_that_went_to_train(survey, study)
        return Plan(kind, cls(reader), notes, study.labels_from, reader.request.settled_classes)

    def parts(self) -> Iterator[Branch | None]:
        """None stands for one pass over the whole tree, for the images that no sidecar names."""
        yield from self.reader.tree.branches(self.reader.layout.holders_of_classes())
        if self.reader.has_detached_sidecars:
            yield None

    def tasks(self, part: Branch | None) -> Iterable[Listing | Found]:
        return self.reader.tree.listings(part) if part else self.reader.images_without_sidecars()

    def read(self, task: Listing, scratch: str) -> Iterator[Found]:
        return self.reader.read(task)


class ClassFolders(FolderKind):
    name = "folders"
    looks_for = "images (alone or in class folders)"
    best_rank = Rank.FOLDER_NAMES

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        study = survey.once(study_folders)
        if study is None:
            # With no images in sight, what is wrong with a table says more than "no samples" would.
            survey.once(find_tables).refuse_unread_sheets()
            return None
        layout = study.reader.layout
        if study.reader.pattern:
            kind, reason = "images with labels in their paths", "--label-pattern is given"
        elif layout.has_classes:
            inside = f", inside {layout.wrapper!r}" if layout.wrapper else ""
            kind, reason = "class folders", f"the images lie in folders that can be classes{inside}"
        else:
            kind, reason = "images alone", "it holds images, and no labels were taken from it"
        return Claim(Rank.FOLDER_NAMES, reason, (kind, study))


class Sidecars(FolderKind):
    name = "sidecars"
    looks_for = "JSON sidecars"
    best_rank = Rank.SIDECARS

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        study = survey.once(study_folders)
        if study is None or not study.reader.has_sidecars or study.reader.layout.has_classes:
            return None
        return Claim(
            Rank.SIDECARS, "JSON files describe the images one by one", ("images with JSON sidecars", study)
        )


def _facts(study: FolderStudy) -> Iterator[Fact]:
    reader, layout = study.reader, study.reader.layout
    if layout.has_splits:
        folders = sorted(layout.split_folders.items())
        yield Fact("splits", ", ".join(f"{printable(folder)}/ is {split}" for folder, split in folders))
    if layout.has_classes:
        classes = class_folders(layout, study.sample_folders)
        yield Fact("labels", f"the names of folders, such as {some(f'{folder.path}/' for folder in classes)}")
    if reader.mask_folder_names:
        yield Fact("left out", f"the images in {some(f'{name}/' for name in reader.mask_folder_names)}")


def _splits_that_went_to_train(survey: Survey, study: FolderStudy) -> Iterator[Note]:
    layout, pattern = study.reader.layout, study.reader.pattern
    if layout.has_splits or study.reader.has_split_field:
        return
    labels = patterns.folders_with_labels(pattern, survey.seen) if pattern else set()
    held_out = {
        f"{name}/"
        for path in study.sample_folders
        for name in path.split("/")
        if name not in (layout.meaning_of(f"{path}/").class_folder, *labels)
        and meanings.usual(meanings.split_of_folder(name)) not in (None, meanings.TRAIN)
    }
    if held_out:
        yield warning(
            f"The images under {some(held_out)} went to train, since the folders beside theirs are not "
            "named as splits."
        )
