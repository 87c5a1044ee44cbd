from mmtkit.datasets.cli import main

main()
