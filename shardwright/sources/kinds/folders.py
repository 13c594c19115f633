"""Images in class folders, with JSON sidecars, or with no labels at all."""

from shardwright.sources.files.survey import Survey
from shardwright.sources.folders.doubts import refuse_doubtful_classes
from shardwright.sources.folders.reader import FolderReader
from shardwright.sources.folders.study import FolderKind, FolderStudy, study_folders
from shardwright.sources.plan import Claim, Plan, Rank
from shardwright.sources.tables.discover import find_tables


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
        return Claim(Rank.FOLDER_NAMES, _reason(study.reader), study)

    @classmethod
    def plan(cls, survey: Survey, claim: Claim) -> Plan:
        study: FolderStudy = claim.findings
        request, layout = survey.request, study.reader.layout
        if request.label_pattern is not None:
            return cls.plan_as("images with labels in their paths", survey, study)
        if request.kind is None and request.wants_labels:
            refuse_doubtful_classes(survey, layout, study.sample_folders)
        return cls.plan_as("class folders" if layout.has_classes else "images alone", survey, study)


def _reason(reader: FolderReader) -> str:
    if reader.pattern:
        return "--label-pattern is given"
    if not reader.layout.has_classes:
        return "it holds images, and no labels were taken from it"
    inside = f", inside {reader.layout.wrapper!r}" if reader.layout.wrapper else ""
    return f"the images lie in folders that can be classes{inside}"


class Sidecars(FolderKind):
    name = "sidecars"
    looks_for = "JSON sidecars"
    best_rank = Rank.SIDECARS

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        study = survey.once(study_folders)
        if study is None or not study.goes_by_sidecars:
            return None
        return Claim(Rank.SIDECARS, "JSON files describe the images one by one", study)

    @classmethod
    def plan(cls, survey: Survey, claim: Claim) -> Plan:
        return cls.plan_as("images with JSON sidecars", survey, claim.findings)
