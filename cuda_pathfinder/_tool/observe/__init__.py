"""What runs in a child process, or starts one."""
