//===- CommandLine.cpp - The options of vtc and vtc-run -------------------===//

#include "VTC/Driver/CommandLine.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <getopt.h>
#include <iomanip>
#include <iostream>

namespace vtc::driver {

using namespace runtime;

namespace {
/// Bits for the commands that take an option.
enum Use : unsigned {
  kCompile = 1 << unsigned(Command::Compile),
  kRun = 1 << unsigned(Command::Run),
  kBench = 1 << unsigned(Command::Bench),
  kInspect = 1 << unsigned(Command::Inspect),
  kExplain = 1 << unsigned(Command::Explain),
  kTune = 1 << unsigned(Command::Tune),
  kAll = kCompile | kRun | kBench | kExplain | kTune,
  /// Only the compiler heeds it, so `vtc-run --help` leaves it out.
  kCompilerOnly = 1 << 8,
};

struct Option {
  const char *name;
  /// Null for a flag. If it has bars, it lists the only values allowed.
  const char *value;
  unsigned uses;
  const char *help;
  Status (*apply)(CommandLine &line, const std::string &value);
};
} // namespace

static const char *getName(Tool tool) {
  return tool == Tool::Compiler ? "vtc" : "vtc-run";
}

static constexpr std::string_view kCommandNames[] = {
    "compile", "run", "bench", "inspect", "explain", "tune"};

template <typename Number>
static std::optional<Number> parseNumber(std::string_view text) {
  Number number;
  auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end())
    return std::nullopt;
  return number;
}

template <auto member>
static Status setText(CommandLine &line, const std::string &value) {
  line.*member = value;
  return {};
}

template <auto member>
static Status setFlag(CommandLine &line, const std::string &) {
  line.*member = true;
  return {};
}

template <auto member, int64_t limit>
static Status setCount(CommandLine &line, const std::string &value) {
  line.*member = parseNumber<int64_t>(value).value_or(0);
  if (line.*member < 1 || line.*member > limit)
    return invalidArgument("'", value, "' is not a number from 1 to ", limit);
  return {};
}

static Status setTolerance(CommandLine &line, const std::string &value) {
  line.tolerance = parseNumber<double>(value);
  if (!line.tolerance || !std::isfinite(*line.tolerance) || *line.tolerance < 0)
    return invalidArgument("'", value, "' is not a number of at least 0");
  return {};
}

static Status setSeconds(CommandLine &line, const std::string &value) {
  line.seconds = parseNumber<double>(value).value_or(0);
  if (std::isnan(line.seconds) || line.seconds <= 0 || line.seconds > 1e6)
    return invalidArgument("'", value, "' is not a positive number of seconds");
  return {};
}

static Status setTrace(CommandLine &line, const std::string &value) {
  line.trace = value;
  line.profile = true;
  return {};
}

static Status setMemoryLimit(CommandLine &line, const std::string &value) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"", 1},       {"B", 1},        {"kB", 1e3},   {"KB", 1e3},
      {"MB", 1e6},   {"GB", 1e9},     {"K", 0x1p10}, {"KiB", 0x1p10},
      {"M", 0x1p20}, {"MiB", 0x1p20}, {"G", 0x1p30}, {"GiB", 0x1p30}};
  for (auto [unit, bytes] : kUnits) {
    if (!value.ends_with(unit))
      continue;
    bytes *= parseNumber<double>(value.substr(0, value.size() - unit.size()))
                 .value_or(0);
    if (bytes >= 1 && bytes < 0x1p62) {
      line.memoryLimitBytes = static_cast<int64_t>(bytes);
      return {};
    }
  }
  return invalidArgument("'", value, "' is not a size such as 65536 or 1.5GiB");
}

template <auto member>
static Status setSwitch(CommandLine &line, const std::string &value) {
  // Only the C API gives a flag a value.
  if (!value.empty() && value != "true" && value != "false")
    return invalidArgument("'", value, "' is not true or false");
  line.*member = value != "false";
  return {};
}

static Status addDonation(CommandLine &line, const std::string &value) {
  size_t equals = value.find('=');
  if (equals == value.npos || equals == 0 || equals + 1 == value.size())
    return invalidArgument("'", value, "' is not of the form IN=OUT");
  line.donations.emplace_back(value.substr(0, equals),
                              value.substr(equals + 1));
  return {};
}

template <auto member>
static Status addDim(CommandLine &line, const std::string &value) {
  size_t equals = value.rfind('=');
  int64_t extent = -1;
  if (equals != value.npos && equals != 0)
    extent = parseNumber<int64_t>(value.substr(equals + 1)).value_or(-1);
  if (extent < 0)
    return invalidArgument("'", value, "' is not of the form NAME=N");
  auto entry = (line.*member).emplace(value.substr(0, equals), extent).first;
  if (entry->second != extent)
    return invalidArgument("'", entry->first, "' is given two values");
  return {};
}

static Status addConstant(CommandLine &line, const std::string &value) {
  size_t equals = value.rfind('=');
  if (equals == value.npos || equals == 0 || equals + 1 == value.size())
    return invalidArgument("'", value, "' is not of the form NAME=VALUE");
  if (!line.constants.emplace(value.substr(0, equals), value.substr(equals + 1))
           .second)
    return invalidArgument("'", value.substr(0, equals), "' is given twice");
  return {};
}

template <auto member>
static Status addName(CommandLine &line, const std::string &value) {
  (line.*member).push_back(value);
  return {};
}

using Line = CommandLine;

static constexpr Option kOptions[] = {
    {"target", "cpu|sm_80|sm_90", kAll | kCompilerOnly,
     "default: the GPU that is present, else cpu", setText<&Line::target>},
    {"cpu", "NAME", kAll | kCompilerOnly,
     "as x86-64-v3, x86-64-v4 or aarch64; default: host", setText<&Line::cpu>},
    {"virtualize", "auto|off|all", kAll | kCompilerOnly,
     "which movement to remove; default: auto", setText<&Line::virtualize>},
    {"fusion", "basic|global|persistent", kAll | kCompilerOnly,
     "how far to fuse kernels; default: global", setText<&Line::fusion>},
    {"objective", "latency|memory", kAll | kCompilerOnly,
     "what the plan minimises; default: latency", setText<&Line::objective>},
    {"memory-limit", "BYTES", kAll | kCompilerOnly,
     "bound the intermediates; K, M or G may follow", setMemoryLimit},
    {"prove", nullptr, kAll | kCompilerOnly,
     "check every virtual tensor with isl", setSwitch<&Line::prove>},
    {"reassociate", nullptr, kAll | kCompilerOnly,
     "let lifted loops reorder floating-point sums",
     setSwitch<&Line::reassociate>},
    {"tuning", "RECORD", kAll | kCompilerOnly,
     "follow what 'vtc tune' measured", setText<&Line::tuning>},
    {"donate", "IN=OUT", kAll | kCompilerOnly,
     "OUT may overwrite IN; each may hold a * (repeatable)", addDonation},
    {"dim", "NAME=N", kAll, "fix a symbolic dimension (repeatable)",
     addDim<&Line::dims>},
    {"max-dim", "NAME=N", kAll | kCompilerOnly,
     "bound one that stays symbolic (repeatable)", addDim<&Line::maxDims>},
    {"const", "NAME=VALUE", kAll | kCompilerOnly,
     "make an input a constant (repeatable)", addConstant},
    {"output-tensor", "NAME", kAll | kCompilerOnly,
     "cut the graph at this tensor (repeatable)",
     addName<&Line::outputTensors>},
    {"precision", "tf32|exact", kAll | kCompilerOnly,
     "exact rules out tf32 and Winograd; default: tf32",
     setText<&Line::precision>},
    {"shared-memory", "BYTES", kAll | kCompilerOnly,
     "limit on a GPU block's shared memory",
     setCount<&Line::sharedMemoryBytes, 1 << 20>},
    {"no-dependent-launch", nullptr, kAll | kCompilerOnly,
     "start no sm_90 kernel before the last has ended",
     setSwitch<&Line::noDependentLaunch>},
    {"threads", "N", kAll, "CPU threads; default: all cores",
     setCount<&Line::threads, 1024>},
    {"simulate", nullptr, kAll, "run a GPU target in the simulator",
     setFlag<&Line::simulate>},
    {"report", "FILE.json", kAll | kInspect, "write the report",
     setText<&Line::report>},

    {"output", "FILE", kCompile | kExplain | kTune | kCompilerOnly,
     "also -o; the artifact (default: MODEL.vtc), page or record",
     setText<&Line::artifact>},
    {"weights", "embedded|external", kCompile | kCompilerOnly,
     "copy large weights in (default), or refer to them",
     setText<&Line::weights>},
    {"weight-input", "NAME", kCompile | kExplain | kTune | kCompilerOnly,
     "an input to pack once, at load (repeatable)",
     addName<&Line::weightInputs>},
    {"emit-ptx", "FILE", kAll | kCompilerOnly,
     "write all kernels as one PTX module", setText<&Line::ptx>},

    {"weights-dir", "DIR", kRun | kBench,
     "where an artifact's external weights are", setText<&Line::weightsFolder>},
    {"inputs", "DIR", kRun | kBench | kTune,
     "holds input_N.pb or input_N.npy; or a .npz file", setText<&Line::inputs>},
    {"random-inputs", nullptr, kRun | kBench | kTune,
     "make the inputs up, as all but run do by default",
     setFlag<&Line::randomInputs>},
    {"outputs", "DIR", kRun, "write output_N there, in the inputs' format",
     setText<&Line::outputs>},
    {"expect", "DIR", kRun, "compare with output_N there, or with a .npz file",
     setText<&Line::expect>},
    {"tolerance", "X", kRun | kTune, "bounds max|got - want| / max|want|",
     setTolerance},
    {"sanitize", nullptr, kRun, "spoil dead memory between kernels",
     setFlag<&Line::sanitize>},
    {"runs", "N", kBench, "timed runs; default: as many as fill a second",
     setCount<&Line::runs, 1000000>},
    {"seconds", "S", kBench, "time runs for this long, and at least three",
     setSeconds},
    {"cold-cache", nullptr, kBench, "empty the caches before each timed run",
     setFlag<&Line::coldCache>},
    {"limits", nullptr, kBench,
     "also time runs in turns with the CPU's FMA peak and bandwidth",
     setFlag<&Line::limits>},
    {"profile", nullptr, kBench,
     "list the kernels by time, and write MODEL.trace.json",
     setFlag<&Line::profile>},
    {"trace", "FILE.json", kBench, "profile, and write the trace there",
     setTrace},
    {"budget", "SECONDS", kTune | kCompilerOnly,
     "how long to search; default: 60",
     setCount<&Line::budgetSeconds, 1000000>},
};

static void printHelp(Tool tool) {
  if (tool == Tool::Compiler)
    std::cout
        << "usage: vtc compile MODEL [-o OUT.vtc] [OPTIONS]\n"
           "       vtc run     MODEL|OUT.vtc --inputs DIR [OPTIONS]\n"
           "       vtc bench   MODEL|OUT.vtc [OPTIONS]\n"
           "       vtc explain MODEL [OPTIONS] [-o FILE.html]\n"
           "       vtc tune    MODEL [OPTIONS] [-o RECORD] [--budget SECONDS]\n"
           "       vtc inspect MODEL|OUT.vtc [--report FILE.json]\n\n"
           "MODEL is .onnx, or .mlir with a public function on tensors.\n";
  else
    std::cout << "usage: vtc-run [run] ARTIFACT.vtc --inputs DIR [OPTIONS]\n"
                 "       vtc-run bench ARTIFACT.vtc [OPTIONS]\n"
                 "       vtc-run inspect ARTIFACT.vtc\n";

  constexpr std::pair<unsigned, const char *> kSections[] = {
      {kAll, "Options"},
      {kCompile | kExplain | kTune, "For compile, explain and tune"},
      {kCompile, "For compile"},
      {kRun | kBench | kTune, "For run, bench and tune"},
      {kRun | kBench, "For run and bench"},
      {kRun | kTune, "For run and tune"},
      {kRun, "For run"},
      {kBench, "For bench"},
      {kTune, "For tune"}};
  // The runner's sections are those that do not name the tuner.
  unsigned commands = tool == Tool::Runner ? kAll & ~kTune : kAll;
  for (auto [uses, title] : kSections) {
    for (const Option &option : kOptions) {
      if ((option.uses & commands) != (uses == kAll ? commands : uses) ||
          (tool == Tool::Runner && (option.uses & kCompilerOnly)))
        continue;
      if (title)
        std::cout << "\n" << std::exchange(title, nullptr) << ":\n";
      std::cout << "  --" << std::left << std::setw(26)
                << concat(option.name, " ", option.value ? option.value : "")
                << " " << option.help << "\n";
    }
  }
  std::cout << "\nExit status: 0 done, 1 bad input or mismatch, 2 bad usage.\n";
}

static Status applyOption(const Option &option, const std::string &value,
                          CommandLine &line) {
  if (!(option.uses & (1U << unsigned(line.command))))
    return invalidArgument("not an option of '",
                           kCommandNames[size_t(line.command)], "'");
  if (option.value && value.empty())
    return invalidArgument("the value is empty");
  std::string_view choices = option.value ? option.value : "";
  if (choices.find('|') != choices.npos &&
      (value.find('|') != value.npos ||
       concat('|', choices, '|').find(concat('|', value, '|')) == value.npos))
    return invalidArgument("'", value, "' is not one of ", choices);
  return option.apply(line, value);
}

Status setCompilerOption(CommandLine &line, std::string_view name,
                         const std::string &value) {
  // These say where results go and how they are run.
  constexpr std::string_view kOthers[] = {"simulate", "report", "output",
                                          "weights", "emit-ptx"};
  const Option *option = std::ranges::find(kOptions, name, &Option::name);
  if (option == std::end(kOptions) || !(option->uses & kCompile) ||
      std::ranges::count(kOthers, name))
    return invalidArgument("the compiler has no option '", name, "'");
  // An option that is refused may have been set in part.
  CommandLine changed = line;
  VTC_TRY(applyOption(*option, value, changed).within(name));
  line = std::move(changed);
  return {};
}

/// `argv[0]` is skipped.
static Status parseOptions(int argc, char **argv, CommandLine &line) {
  constexpr int kFirstCode = 256;
  std::vector<option> table;
  for (const Option &known : kOptions)
    table.push_back({known.name, known.value ? required_argument : no_argument,
                     nullptr, kFirstCode + int(table.size())});
  table.emplace_back();

  opterr = optind = 0;
  for (int code;
       (code = getopt_long(argc, argv, ":o:", table.data(), nullptr)) != -1;) {
    if (code == ':')
      return invalidArgument("'", argv[optind - 1], "' needs a value");
    if (code == '?' && optopt > 0 && optopt < kFirstCode)
      return invalidArgument("unknown option '-", char(optopt), "'");
    if (code == '?')
      return invalidArgument("unknown option '", argv[optind - 1], "'");
    const Option &given =
        code == 'o' ? *std::ranges::find(kOptions, std::string_view("output"),
                                         &Option::name)
                    : kOptions[code - kFirstCode];
    VTC_TRY(applyOption(given, optarg ? optarg : "", line)
                .within("--", given.name));
  }

  if (optind == argc)
    return invalidArgument(
        "no ", line.tool == Tool::Compiler ? "model" : "artifact", " is given");
  if (optind + 1 < argc)
    return invalidArgument("unexpected argument '", argv[optind + 1], "'");
  line.model = argv[optind];
  return {};
}

static Status checkCombination(const CommandLine &line) {
  if (line.command == Command::Run && line.inputs.empty() && !line.randomInputs)
    return invalidArgument("'run' needs --inputs DIR, or --random-inputs");
  if (!line.inputs.empty() && line.randomInputs)
    return invalidArgument("--inputs and --random-inputs exclude each other");
  if (line.runs && line.seconds > 0)
    return invalidArgument("--runs and --seconds exclude each other");
  if (line.outputs.ends_with(".npz"))
    return invalidArgument("--outputs names a folder");
  if (line.command == Command::Explain && !line.ptx.empty())
    return invalidArgument("'explain' generates no code for --emit-ptx");
  if (line.command == Command::Tune && !line.ptx.empty())
    return invalidArgument("'tune' keeps no code for --emit-ptx");
  if (line.command == Command::Tune && !line.tuning.empty() &&
      !line.artifact.empty() && line.tuning != line.artifact)
    return invalidArgument(
        "'tune' extends one record, but -o and --tuning name two");
  if (line.command == Command::Tune && !line.cpu.empty() && line.cpu != "host")
    return invalidArgument(
        "'tune' measures the host, so it takes no other --cpu");
  if (!line.cpu.empty() && line.target != "cpu")
    return invalidArgument("--cpu needs the target cpu, not ", line.target);
  if (line.target == "cpu" && line.simulate)
    return invalidArgument("--simulate needs a GPU target");
  if (line.target == "cpu" && !line.ptx.empty())
    return invalidArgument("--emit-ptx needs a GPU target");
  return {};
}

static Status parse(int argc, char **argv, CommandLine &line) {
  if (argc < 2)
    return invalidArgument("no command is given");
  const auto *name = std::ranges::find(kCommandNames, argv[1]);
  if (name != std::end(kCommandNames)) {
    line.command = Command(name - kCommandNames);
    --argc;
    ++argv;
  } else if (line.tool == Tool::Compiler) {
    return invalidArgument("unknown command '", argv[1], "'");
  }
  if (line.tool == Tool::Runner &&
      (line.command == Command::Compile || line.command == Command::Explain ||
       line.command == Command::Tune))
    return invalidArgument("vtc-run has no compiler; use 'vtc ", *name, "'");
  VTC_TRY(parseOptions(argc, argv, line));
  if (!line.cpu.empty() && line.target.empty())
    line.target = "cpu";
  return checkCombination(line);
}

std::optional<ExitStatus> parseCommandLine(Tool tool, int argc, char **argv,
                                           CommandLine &line) {
  line.tool = tool;
  for (int index = 1; index < argc; ++index) {
    std::string_view argument = argv[index];
    if (argument == "--help" || argument == "-h") {
      printHelp(tool);
      return kExitDone;
    }
    if (argument == "--version") {
      std::cout << getName(tool) << " " VTC_VERSION "\n";
      return kExitDone;
    }
  }

  Status status = parse(argc, argv, line);
  if (status.isOk())
    return std::nullopt;
  finish(line, status);
  std::cerr << "see '" << getName(tool) << " --help'\n";
  return kExitBadUsage;
}

ExitStatus finish(const CommandLine &line, const Status &status) {
  if (status.isOk())
    return kExitDone;
  if (!status.getMessage().empty())
    std::cerr << getName(line.tool)
              << ": error: " << escapeControls(status.getMessage()) << "\n";
  return kExitBadInput;
}

void warn(const CommandLine &line, const std::string &message) {
  std::cerr << getName(line.tool) << ": warning: " << escapeControls(message)
            << "\n";
}

} // namespace vtc::driver
