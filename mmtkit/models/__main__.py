from mmtkit.models.cli import main

main()
