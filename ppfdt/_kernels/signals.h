/* Read and restore what the system does on a signal. On Windows that is only a function. */
#pragma once
#include <signal.h>

#ifdef _WIN32
typedef struct { PyOS_sighandler_t function; } Action;
#define get_action(number, action) ((action)->function = PyOS_getsig(number))
#define set_action(number, action) PyOS_setsig(number, (action)->function)
#else
typedef struct sigaction Action;
#define get_action(number, action) sigaction(number, NULL, action)
#define set_action(number, action) sigaction(number, action, NULL)
#endif
