"""Images that each have a class mask: in `masks/` or the like, beside them, or where `--masks` says."""

from shardwright.dataset.sample import warning
from shardwright.sources.files.second_images import refuse_shared_masks
from shardwright.sources.files.survey import Survey
from shardwright.sources.paired import doubts
from shardwright.sources.paired.mask_meaning import open_masks
from shardwright.sources.paired.mask_search import MaskEvidence, find_masks
from shardwright.sources.paired.source import PairedKind
from shardwright.sources.plan import Claim, Plan, Rank
from shardwright.sources.request import choices
from shardwright.text import printable


class Masks(PairedKind):
    name = "masks"
    looks_for = "class masks"
    best_rank = Rank.MASK_FILES
    takes = (*PairedKind.takes, "masks")

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        if not doubts.may_claim(survey.request, cls.name) or not (masks := survey.once(find_masks)):
            return None
        return Claim(Rank.MASK_FILES, f"{printable(masks.example.name)} is named as an image's mask", masks)

    @classmethod
    def plan(cls, survey: Survey, claim: Claim) -> Plan:
        found: MaskEvidence = claim.findings
        doubts.refuse_labelled_lists(survey, {"build the masks": cls.name})
        matching = found.seen.matching
        refuse_shared_masks(matching.doubts, len(matching.files), survey.request)
        masks = open_masks(survey, found)
        notes = []
        if command := doubts.labels_in_paths(survey, matching.files, cls.name):
            notes.append(warning("The images' paths were not taken for labels." + choices(command)))
        return cls.plan_as("images with class masks", survey, masks=masks, notes=notes)
