"""Split lists, tables with no header and lists joined by id: what is in doubt, and each way out."""

import json
from pathlib import Path

import pyarrow as pa
import pytest
from downloads import DOWNLOADS, truth_of
from pyarrow import parquet
from support import put

from shardwright.errors import DataError, UsageError

PETS = {
    "images/1.jpg": ("train", "cat"),
    "images/2.jpg": ("train", "dog"),
    "images/3.jpg": ("test", "cat"),
    "images/4.jpg": ("test", "dog"),
}
IMAGENET = DOWNLOADS["ImageNet"].truth


def tree(root, images, **files):
    """In the name of a file, `_txt` stands for `.txt`."""
    for path in images:
        put(root / path, path)
    for name, text in files.items():
        put(root / ".".join(name.rsplit("_", 1)), text)
    return root


def in_train(truth):
    return {path: ("train", label) for path, (_, label) in truth.items()}


def test_two_lists_are_two_splits_named_by_their_files_or_by_the_flag(scan, tmp_path):
    first, second = "images/1.jpg,cat\nimages/2.jpg,dog\n", "images/3.jpg,cat\nimages/4.jpg,dog\n"
    tree(tmp_path, PETS, train_txt=first, test_txt=second, a_txt=first, b_txt=second)
    for labels in (("train.txt", "test.txt"), ("train=a.txt", "test=b.txt")):
        assert truth_of(scan(tmp_path, labels=labels)) == PETS
    assert truth_of(scan(tmp_path, labels=("a.txt", "b.txt"))) == in_train(PETS)


def test_a_lone_test_list_says_that_it_went_to_train(scan, scan_suggested, tmp_path):
    tree(tmp_path, ["1.jpg", "2.jpg"], test_txt="1.jpg cat\n2.jpg dog\n")
    [found] = scan_suggested(scan(tmp_path, labels=("test.txt",)).said())
    assert truth_of(found) == {"1.jpg": ("test", "cat"), "2.jpg": ("test", "dog")}


def test_a_first_row_that_names_an_image_is_data(scan, tmp_path):
    download = DOWNLOADS["Food-101"]
    found = scan(download.write(tmp_path), labels=("meta/test.txt",))
    assert truth_of(found) == {path: truth for path, truth in download.truth.items() if truth[0] == "test"}


def test_json_may_list_the_images_of_each_class_or_split(scan, tmp_path):
    download = DOWNLOADS["Food-101"]
    download.write(tmp_path)
    assert truth_of(scan(tmp_path, labels=("meta/train.json", "meta/test.json"))) == download.truth
    put(tmp_path / "s.json", '{"train": ["11.jpg", "21.jpg"], "test": ["12.jpg", "22.jpg"]}')
    assert truth_of(scan(tmp_path, labels=("s.json",))) == download.truth


def test_numbers_beside_class_folders_are_indexes_and_the_plan_says_so(scan, tmp_path):
    found = scan(tree(tmp_path, IMAGENET, val_txt="val/v0.JPEG 1\nval/v1.JPEG 0\n"), labels=("val.txt",))
    assert truth_of(found) == IMAGENET and "are indexes into" in found.planned


def test_numbers_from_1_need_a_list_of_classes(scan, tmp_path):
    tree(tmp_path, IMAGENET, val_txt="v0.JPEG 1\nv1.JPEG 2\n", order_txt="n02\nn01\n", other_txt="a\nb\n")
    with pytest.raises(DataError, match=r"run from 1 to 2.*--classes"):
        scan(tmp_path)
    assert truth_of(scan(tmp_path, classes=str(tmp_path / "order.txt"))) == IMAGENET
    with pytest.raises(DataError, match="train/ is in no table"):
        scan(tmp_path, classes=str(tmp_path / "other.txt"))


def test_labels_that_are_not_trains_folders_are_refused(scan, scan_suggested, tmp_path):
    with pytest.raises(DataError, match="train/ is in no table") as error:
        scan(tree(tmp_path, IMAGENET, val_txt="v0.JPEG shark\nv1.JPEG tench\n"))
    [found] = scan_suggested(error.value)
    assert truth_of(found) == {path: (split, None) for path, (split, _) in IMAGENET.items()}


def test_labels_alone_go_to_a_folders_images_in_sorted_order_only_when_asked(scan, tmp_path):
    tree(tmp_path, IMAGENET, val_synset_labels_txt="n02\r\n\r\nn01\r\n")
    assert "not read: val_synset_labels.txt" in scan(tmp_path).planned
    found = scan(tmp_path, labels=("val_synset_labels.txt",))
    assert truth_of(found) == IMAGENET and "sorted by name" in found.planned


@pytest.mark.parametrize("images", [["a1.jpg", "a2.jpg", "a3.jpg"], ["a2.jpg", "a10.jpg"]])
def test_labels_alone_need_a_folder_of_their_number_with_one_order(scan, tmp_path, images):
    with pytest.raises(DataError, match="exactly 2 images"):
        scan(tree(tmp_path, images, y_txt="cat\ndog\n"), labels=("y.txt",))


@pytest.mark.parametrize("count, label", [(3, "0"), (20, None)])
def test_a_test_list_of_zeros_is_doubted(scan, tmp_path, count, label):
    tests = [f"t{number}.jpg" for number in range(count)]
    rows = "".join(f"{name} 0\n" for name in tests)
    found = scan(tree(tmp_path, ["a.jpg", "b.jpg", *tests], train_txt="a.jpg 0\nb.jpg 1\n", test_txt=rows))
    train = {"a.jpg": ("train", "0"), "b.jpg": ("train", "1")}
    assert truth_of(found) == train | dict.fromkeys(tests, ("test", label))
    assert ("'unknown'" in found.planned) == (label is None) and not any(
        sample.meta for sample in found.samples
    )


def test_each_set_of_lists_has_its_command(scan, scan_suggested, tmp_path):
    tree(tmp_path, PETS, kind_train_txt="1 cat\n2 dog\n", kind_test_txt="3 cat\n4 dog\n")
    tree(tmp_path, [], size_train_txt="1 big\n2 big\n", size_test_txt="3 big\n4 big\n")
    with pytest.raises(DataError, match="2 sets of label files") as error:
        scan(tmp_path)
    assert list(map(truth_of, scan_suggested(error.value))) == [
        PETS,
        {path: (split, "big") for path, (split, _) in PETS.items()},
        dict.fromkeys(PETS, ("train", None)),
    ]


def test_lists_of_two_levels_of_folders_have_a_command_for_each(scan, scan_suggested, tmp_path):
    parts = [(split, month, pet) for split in ("train", "test") for month in ("june", "july") for pet in "ab"]
    images = {f"{month}/{pet}/{split}{pet}.jpg": (split, month, pet) for split, month, pet in parts}
    lists = {f"{s}_txt": "\n".join(path for path in images if s in path) for s in ("train", "test")}
    with pytest.raises(DataError, match="further folders") as error:
        scan(tree(tmp_path, images, **lists))
    by_pet, by_month = map(truth_of, scan_suggested(error.value))
    assert by_pet == {path: (split, pet) for path, (split, _, pet) in images.items()}
    assert by_month == {path: (split, month) for path, (split, month, _) in images.items()}


def test_a_column_of_splits_by_another_name_gives_the_splits(scan, tmp_path):
    rows = "".join(f"{path},{label},{split}\n" for path, (split, label) in PETS.items())
    assert truth_of(scan(tree(tmp_path, PETS, data_csv="path,label,subset\n" + rows))) == PETS
    with pytest.raises(UsageError, match="--split-field"):
        scan(tmp_path, kind="folders", split_field="subset")


def test_a_file_of_splits_beside_the_given_table_is_offered(scan, scan_suggested, tmp_path):
    download = DOWNLOADS["CelebA"]
    found = scan(download.write(tmp_path), labels=("list_attr_celeba.txt",), label_field="Smiling")
    assert truth_of(found) == in_train(download.truth)
    assert list(map(truth_of, scan_suggested(found.said()))) == [download.truth]


def test_the_likeliest_column_of_the_training_table_is_offered_first(scan, scan_suggested, tmp_path):
    train = "image_name,patient_id,sex,site,age,target\n1,P1,m,arm,5,cat\n2,P2,f,leg,6,dog\n"
    test = "image_name,patient_id,sex,site,age\n3,P3,m,arm,5\n4,P4,f,leg,6\n"
    with pytest.raises(DataError, match=r"train\.csv") as error:
        scan(tree(tmp_path, PETS, train_csv=train, test_csv=test))
    first, *_ = scan_suggested(error.value)
    assert truth_of(first) == PETS | dict.fromkeys(["images/3.jpg", "images/4.jpg"], ("test", None))


def test_a_folder_beside_the_splits_does_not_make_them_classes(scan, scan_suggested, tmp_path):
    truth = {"Train/0/a.png": ("train", "0"), "Train/1/b.png": ("train", "1"), "Test/c.png": ("test", "1")}
    train, test = "ClassId,Path\n0,Train/0/a.png\n1,Train/1/b.png\n", "ClassId,Path\n1,Test/c.png\n"
    assert truth_of(scan(tree(tmp_path, [*truth, "Meta/0.png"], Train_csv=train, Test_csv=test))) == truth


def test_too_few_names_for_the_columns_offer_the_rest(scan, scan_suggested, tmp_path):
    download = DOWNLOADS["Oxford-IIIT Pet"]
    with pytest.raises(UsageError, match="2 of the 4 columns") as error:
        scan(download.write(tmp_path), labels=tuple(download.lists), columns=("image", "label"))
    assert list(map(truth_of, scan_suggested(error.value))) == [download.truth]


def test_the_path_may_be_the_last_of_several_words(scan, tmp_path):
    header = "image_id class_id group path\n"
    train, test = (
        "7 cat 1 images/1.jpg\n8 dog 1 images/2.jpg\n",
        "5 cat 2 images/3.jpg\n6 dog 1 images/4.jpg\n",
    )
    tree(tmp_path, PETS, train_txt=header + train, test_txt=header + test)
    assert truth_of(scan(tmp_path, label_field="class_id")) == PETS


def test_a_stem_that_two_images_have_is_a_bad_sample(scan, tmp_path):
    images = ["part_1/a.jpg", "part_1/b.jpg", "part_2/c.jpg", "part_2/d.jpg", "part_3/e.jpg", "part_2/e.png"]
    found = scan(tree(tmp_path, images, labels_csv="image,label\na,x\nb,y\nc,x\nd,y\ne,x\n"))
    assert len(found.samples) == 4 and any("may mean any of" in reason for reason in found.rejects.values())


def test_a_class_named_like_a_split_is_found_far_down_a_table(scan, tmp_path):
    labels = {f"{name}/{name}{i}.jpg": name for name in ("bus", "car", "train_station") for i in range(110)}
    rows = "".join(f"{Path(path).stem},{label}\n" for path, label in labels.items())
    found = scan(tree(tmp_path, labels, labels_csv="image,label\n" + rows))
    assert truth_of(found) == {path: ("train", label) for path, label in labels.items()}


def test_numbered_parts_with_a_prefix_are_no_classes(scan, tmp_path):
    with pytest.raises(DataError, match="seem to be parts"):
        scan(tree(tmp_path, ["HAM10000_images_part_1/a.jpg", "HAM10000_images_part_2/b.jpg"]))


def test_an_id_that_a_joined_list_lacks_is_a_bad_sample(scan, tmp_path):
    download = DOWNLOADS["CUB-200-2011"]
    put(download.write(tmp_path) / "train_test_split.txt", "1 0\n2 1\n3 1\n")
    found = scan(tmp_path)
    [reason] = found.rejects.values()
    assert len(found.samples) == 3 and "'4' is in no row of train_test_split.txt" in reason


def test_a_column_of_masks_is_offered_and_then_stored(scan, scan_suggested, tmp_path):
    tree(tmp_path, ["img/1.jpg", "m/1.png"], data_csv="image,mask\nimg/1.jpg,m/1.png\n")
    [found] = scan_suggested(scan(tmp_path, labels=("data.csv",), label_field="none").said())
    assert found.companions == [{"mask.png": b"m/1.png"}]


@pytest.mark.parametrize("name, flag", [("metadata", None), ("pets", None), ("pets", ("pets.parquet",))])
def test_a_table_may_be_parquet_with_its_own_class_names(scan, tmp_path, name, flag):
    features = {"label": {"_type": "ClassLabel", "names": ["dog", "cat"]}}
    rows = [
        {"file_name": path, "label": int(label == "cat"), "split": split}
        for path, (split, label) in PETS.items()
    ]
    table = pa.Table.from_pylist(rows, metadata={"huggingface": json.dumps({"info": {"features": features}})})
    parquet.write_table(table, tree(tmp_path, PETS) / f"{name}.parquet")
    for found in (scan(tmp_path, labels=flag), scan(tmp_path / f"{name}.parquet")):
        assert truth_of(found) == PETS and found.source.classes == ("dog", "cat")
        assert found.source.worker_libraries == ("pyarrow",)


def test_coco_files_may_be_given_for_each_split(scan, tmp_path):
    for name, image in (("a", "1.jpg"), ("b", "2.jpg")):
        content = {
            "images": [{"id": 1, "file_name": image, "width": 9, "height": 9}],
            "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 1, 2, 2]}],
            "categories": [{"id": 1, "name": "cat"}],
        }
        tree(tmp_path, [f"images/{image}"], **{f"{name}_json": json.dumps(content)})
    found = scan(tmp_path, labels=("train=a.json", "val=b.json"))
    assert truth_of(found) == {"images/1.jpg": ("train", None), "images/2.jpg": ("val", None)}
    with pytest.raises(UsageError, match="files of one kind"):
        scan(tree(tmp_path, [], c_txt="2.jpg cat"), labels=("a.json", "c.txt"))
