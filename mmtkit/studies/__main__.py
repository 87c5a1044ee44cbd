from mmtkit.studies.cli import main

main()
