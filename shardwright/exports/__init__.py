"""`shardwright export`: a built dataset as plain files again, in the layouts that other tools train from."""
