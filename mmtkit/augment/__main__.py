from mmtkit.augment.cli import main

main()
