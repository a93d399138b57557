/* The commands of the weft program. Each has one line here and one in main.c's table. */
#ifndef WEFT_COMMANDS_H
#define WEFT_COMMANDS_H

#include "cli.h"

/* Running */
command_fn run_command;

/* Inspecting */
command_fn info_command;
command_fn check_command;
command_fn explain_command;
command_fn stat_command;
command_fn trace_command;

/* Measuring */
command_fn perf_command;
command_fn tune_command;

/* Writing modules */
command_fn new_module_command;
command_fn conform_command;

#endif
