"""What a build is asked to do: its options, its fixes, and how a version records and replays them."""
