// What both models share: their options, and the probe's step protocol on descriptor 3.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

constexpr int side = 10;

inline void check(int status) {
  if (status == 0) return;
  std::fprintf(stderr, "a call failed with status %d\n", status);
  std::exit(1);
}

inline bool has_flag(int argc, char **argv, const std::string &flag) {
  return std::count(argv + 1, argv + argc, flag) > 0;
}

// Each step runs `matmul` in a new thread and joins it, unless --main-thread is given.
// With --alone it loops for ever as a plain program, and takes no orders.
template <typename Function> void serve_steps(int argc, char **argv, Function matmul) {
  const bool main_thread = has_flag(argc, argv, "--main-thread");
  const auto step = [&] { main_thread ? matmul() : std::thread(matmul).join(); };
  if (has_flag(argc, argv, "--alone")) {
    for (;;) step();
  }
  std::FILE *probe = fdopen(3, "r");
  for (long steps; std::fscanf(probe, "%ld", &steps) == 1; dprintf(3, "0\n")) {
    while (steps--) step();
  }
}
