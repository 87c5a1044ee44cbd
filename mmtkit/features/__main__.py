from mmtkit.features.cli import main

main()
