"""Images that each have a JSON file of their own."""

from shardwright.sources.files.survey import Survey
from shardwright.sources.folders.study import FolderKind, study_folders
from shardwright.sources.plan import Claim, Plan, Rank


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
