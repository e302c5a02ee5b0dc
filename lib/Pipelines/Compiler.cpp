//===- Compiler.cpp - From a model to code --------------------------------===//

#include "Donations.h"

#include "VTC/Dialect/VTensor/IR/Chain.h"
#include "VTC/Dialect/VTensor/Transforms/Passes.h"
#include "VTC/Explain/Explanation.h"
#include "VTC/Import/ImportONNX.h"
#include "VTC/Lifting/Lifting.h"
#include "VTC/Pipelines/Pipelines.h"
#include "VTC/Planning/Report.h"
#include "VTC/Target/Native.h"
#include "VTC/Target/PTX.h"
#include "VTC/Target/Processor.h"
#include "VTC/Tuning/Sites.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace vtc {

static bool isMLIR(StringRef name) {
  return name.ends_with_insensitive(".mlir");
}

static OwningOpRef<ModuleOp> parseMLIR(llvm::MemoryBufferRef buffer,
                                       MLIRContext &context) {
  StringRef text = buffer.getBuffer();
  text.consume_front("\xEF\xBB\xBF");
  // The parser needs a null character at the end.
  return parseSourceString<ModuleOp>(text.str(), &context,
                                     buffer.getBufferIdentifier());
}

OwningOpRef<ModuleOp> parseMLIR(StringRef path, MLIRContext &context) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file) {
    emitError(UnknownLoc::get(&context))
        << "cannot read '" << path << "': " << file.getError().message();
    return nullptr;
  }
  return parseMLIR((*file)->getMemBufferRef(), context);
}

static OwningOpRef<ModuleOp> liftAnyLoops(OwningOpRef<ModuleOp> module,
                                          const CompileOptions &options) {
  if (!module ||
      llvm::none_of(module->getOps<func::FuncOp>(), lifting::worksOnMemRefs))
    return module;
  func::FuncOp entry = selectEntry(*module);
  if (!entry || (lifting::worksOnMemRefs(entry) &&
                 failed(lifting::liftFunction(
                     entry, {options.reassociate, options.dims, options.maxDims,
                             options.constants}))))
    return nullptr;
  return module;
}

OwningOpRef<ModuleOp> loadModel(llvm::MemoryBufferRef buffer,
                                const CompileOptions &options,
                                MLIRContext &context) {
  return isMLIR(buffer.getBufferIdentifier())
             ? liftAnyLoops(parseMLIR(buffer, context), options)
             : importONNX(buffer, options, context);
}

OwningOpRef<ModuleOp> loadModel(StringRef path, const CompileOptions &options,
                                MLIRContext &context) {
  return isMLIR(path) ? liftAnyLoops(parseMLIR(path, context), options)
                      : importONNX(path, options, context);
}

func::FuncOp selectEntry(ModuleOp module) {
  auto candidates = llvm::filter_to_vector(
      module.getOps<func::FuncOp>(), [](func::FuncOp function) {
        return function.isPublic() && !function.isExternal();
      });
  auto *entry = candidates.size() == 1
                    ? candidates.begin()
                    : llvm::find_if(candidates, [](func::FuncOp function) {
                        return function.getName() == "main";
                      });
  if (entry == candidates.end()) {
    emitError(module.getLoc(), "a model needs one public function, or one "
                               "called 'main', but this has ")
        << candidates.size() << " and none of that name";
    return nullptr;
  }
  for (func::FuncOp function : candidates)
    if (function != *entry)
      function.setPrivate();
  return *entry;
}

/// Checks `options`, and finds the function and marks its donations.
static FailureOr<std::pair<func::FuncOp, Target>>
prepareEntry(ModuleOp module, const CompileOptions &options) {
  Location nowhere = UnknownLoc::get(module.getContext());
  if (!llvm::is_contained({"auto", "off", "all"}, options.virtualize))
    return emitError(nowhere, "virtualize must be auto, off or all, not '")
           << options.virtualize << "'";
  if (!llvm::is_contained({"basic", "global", "persistent"}, options.fusion))
    return emitError(nowhere,
                     "fusion must be basic, global or persistent, not '")
           << options.fusion << "'";
  llvm::Expected<Target> target = Target::load(options.target);
  if (!target)
    return emitError(nowhere, llvm::toString(target.takeError()));
  if (!options.cpu.empty()) {
    if (options.target != "cpu")
      return emitError(nowhere, "a processor is named, but the target is ")
             << options.target;
    module->setAttr(kProcessorAttr,
                    StringAttr::get(module.getContext(), options.cpu));
  }
  if (options.target == "cpu" && failed(Processor::of(module)))
    return failure();
  if (!options.tuning.empty() && Processor::getName(module) != "host")
    return emitError(nowhere, "a tuning record holds for the host, not for '")
           << Processor::getName(module) << "'";

  func::FuncOp function = selectEntry(module);
  if (!function)
    return failure();
  for (const auto &[input, output] : options.donations)
    if (failed(donate(function, input, output)))
      return failure();
  Target running = target->running(function);
  running.isExact = options.precision == "exact";
  return std::pair(function, running);
}

static void addLifts(func::FuncOp function, llvm::json::Object &report) {
  if (Attribute lifts = function->getAttr(lifting::kLiftsAttr))
    report["lifts"] = toJSON(lifts);
}

FailureOr<CompiledModel> compile(ModuleOp module,
                                 const CompileOptions &options) {
  auto entry = prepareEntry(module, options);
  if (failed(entry))
    return failure();
  auto [function, target] = *entry;
  PassManager pm(module.getContext());
  buildCompilePipeline(pm, options);
  if (failed(pm.run(module)))
    return failure();
  FailureOr<std::string> code = options.target == "cpu"
                                    ? translateToSharedObject(module)
                                    : translateToPTX(module);
  if (failed(code))
    return failure();
  llvm::json::Object report = buildReport(function, target);
  tuning::addToReport(function, report);
  addLifts(function, report);
  return CompiledModel{function, std::move(*code), std::move(report)};
}

/// Whether the packed `function` may take fewer launches than it has kernels.
static bool mayJoinLaunches(func::FuncOp function,
                            const CompileOptions &options) {
  auto chains =
      function->getAttrOfType<DenseI64ArrayAttr>(vtensor::kRequestedChainsAttr);
  return options.fusion == "persistent" || (chains && !chains.empty()) ||
         (options.sharesLaunches &&
          llvm::any_of(function.front(), [](Operation &op) {
            return op.hasAttr(vtensor::kBesideAttr);
          }));
}

FailureOr<llvm::json::Object> explain(ModuleOp module,
                                      const CompileOptions &options) {
  auto entry = prepareEntry(module, options);
  if (failed(entry))
    return failure();
  auto [function, target] = *entry;
  PassManager planning(module.getContext()), placing(module.getContext());
  buildPreparePipeline(planning);
  buildPlanPipeline(planning, options);
  placing.addNestedPass<func::FuncOp>(vtensor::createCommit());
  buildBufferPipeline(placing, options);

  if (failed(planning.run(module)))
    return failure();
  FailureOr<llvm::json::Object> facts = describePlan(function);
  if (failed(facts) || failed(placing.run(module)))
    return failure();
  // Launches depend on the schedules' blocks and threads.
  if (options.target != "cpu" && mayJoinLaunches(function, options)) {
    PassManager launching(module.getContext());
    buildGPUCodeGenPipeline(launching, options);
    if (failed(launching.run(module)))
      return failure();
  }
  for (auto &[key, value] : buildReport(function, target))
    (*facts)[key] = std::move(value);
  describeKernels(function, *facts);
  addLifts(function, *facts);
  (*facts)["target"] = options.target;
  std::string text = renderText(*facts);
  (*facts)["text"] = std::move(text);
  return facts;
}

} // namespace vtc
