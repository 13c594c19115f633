import pytest

from shardwright.sources.files.meanings import FolderRole, role_of, splits_among


@pytest.mark.parametrize(
    "folders, splits",
    [
        ("train2017 val2017 annotations", "train val -"),
        ("Training tEsT", "training test"),
        ("train test1", "train test"),
        ("training_set TestSet valid-images", "training test valid"),
        ("seg_train seg_test seg_pred", "train test pred"),
        ("ISIC_2019_Training_Input ISIC_2019_Test_Input", "training test"),
        ("train test1 test2", "train test1 test2"),
        ("trainA trainB testA testB", "traina trainb testa testb"),
        ("bullet_train freight_train test_tube contest train猫", "- - - - -"),
    ],
)
def test_folders_that_are_named_as_splits(folders, splits):
    found = splits_among(folders.split())
    assert [found.get(folder, "-") for folder in folders.split()] == splits.split()


@pytest.mark.parametrize(
    "role, folders",
    [
        (FolderRole.IMAGES, "images JPEGImages IMG images_part_1 train_images leftImg8bit"),
        (FolderRole.MASKS, "masks SegmentationClass SegmentationClassAug train_masks ground_truth trimaps"),
        (FolderRole.ANNOTATIONS, "Annotations labels"),
        (None, "with_mask cat_images train 2017 data"),
    ],
)
def test_folders_that_are_named_for_a_role(role, folders):
    assert {folder: role_of(folder) for folder in folders.split()} == dict.fromkeys(folders.split(), role)
