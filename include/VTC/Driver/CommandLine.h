//===- CommandLine.h - The options of vtc and vtc-run -----------*- C++ -*-===//

#ifndef VTC_DRIVER_COMMANDLINE_H
#define VTC_DRIVER_COMMANDLINE_H

#include "VTC/Driver/Escape.h"
#include "VTC/Runtime/Status.h"

#include <cstdint>
#include <map>
#include <vector>

namespace vtc::driver {

enum ExitStatus { kExitDone = 0, kExitBadInput = 1, kExitBadUsage = 2 };

/// `vtc-run` has no compiler.
enum class Tool { Compiler, Runner };

enum class Command { Compile, Run, Bench, Inspect, Explain, Tune };

/// docs/command-line.md describes the options. A string is empty, and a number
/// zero, if its option was not given.
struct CommandLine {
  Tool tool = Tool::Compiler;
  Command command = Command::Run;
  std::string model;

  std::string target, cpu, virtualize, fusion, precision;
  std::vector<std::pair<std::string, std::string>> donations;
  std::map<std::string, int64_t> dims, maxDims;
  std::map<std::string, std::string> constants;
  std::vector<std::string> outputTensors;
  int64_t threads = 0, sharedMemoryBytes = 0;
  bool simulate = false;
  std::string report;

  std::string artifact, weights, ptx;
  std::vector<std::string> weightInputs;

  std::string weightsFolder, inputs, outputs, expect;
  std::optional<double> tolerance;
  bool randomInputs = false, sanitize = false;

  int64_t runs = 0;
  double seconds = 0;
  std::string trace;
  bool profile = false, coldCache = false, limits = false;

  std::string objective, tuning;
  int64_t memoryLimitBytes = 0, budgetSeconds = 0;
  bool prove = false, reassociate = false, noDependentLaunch = false;
};

/// Fills in `line`. Returns an exit status if the tool has nothing more to do,
/// having printed its help, its version or a usage error.
std::optional<ExitStatus> parseCommandLine(Tool tool, int argc, char **argv,
                                           CommandLine &line);

/// Sets one of the options that decide what the compiler makes of a model.
runtime::Status setCompilerOption(CommandLine &line, std::string_view name,
                                  const std::string &value);

/// Prints the message of a failure, if any, and returns the exit status for
/// `status`.
ExitStatus finish(const CommandLine &line, const runtime::Status &status);

void warn(const CommandLine &line, const std::string &message);

} // namespace vtc::driver

#endif // VTC_DRIVER_COMMANDLINE_H
