"""Train a small convolutional network with Keras, and evaluate it on held-out images.

python examples/train_keras.py out/flowers --epochs 30
"""

import argparse
import json

import keras

import shardwright as sw


def network(size, classes):
    layers = [keras.Input((size, size, 3)), keras.layers.Rescaling(1 / 127.5, offset=-1)]
    for filters in (16, 32, 64):
        layers += [keras.layers.Conv2D(filters, 3, padding="same", activation="relu")]
        layers += [keras.layers.MaxPooling2D()]
    return keras.Sequential([*layers, keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(classes)])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", help="OUT/NAME, with the splits train and val")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--size", type=int, default=48, help="the side of the crop")
    parser.add_argument("--batch", type=int, default=32)
    options = parser.parse_args()
    size, side = options.size, options.size * 8 // 7

    train = sw.open(options.dataset, "train").shuffle(seed=0).resize(side).crop(size, random=True, flip=True)
    val = sw.open(options.dataset, "val").resize(side).crop(size)

    keras.utils.set_random_seed(0)
    model = network(size, len(train.classes))
    model.compile(
        keras.optimizers.Adam(3e-3),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
    )
    # Each of Keras's epochs is one pass, and each pass has a new order and new crops.
    batches = train.batch(options.batch).prefetch(2).to_tf(as_supervised=True)
    model.fit(batches, epochs=options.epochs, shuffle=False, verbose=2)

    _, accuracy = model.evaluate(val.batch(options.batch).to_tf(as_supervised=True), verbose=0)
    print(json.dumps({"samples": len(val), "accuracy": accuracy}))


if __name__ == "__main__":
    main()
