from mmtkit.cli import main

main(prog_name="mmtkit")
