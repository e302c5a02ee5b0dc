//===- ChainKernels.cpp - Consecutive kernels in one launch ---------------===//

#include "../Weights.h"
#include "Entry.h"
#include "Phases.h"
#include "Rebase.h"
#include "VTC/CodeGen/GPU/Passes.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/FormatVariadic.h"

#include <unordered_map>

namespace vtc {
#define GEN_PASS_DEF_CHAINKERNELS
#include "VTC/CodeGen/GPU/Passes.h.inc"
} // namespace vtc

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;
using namespace vtc::vtensor;
using llvm::formatv;

/// In a chain each takes two registers, where an entry has constant memory.
static constexpr unsigned kMaxParameters = 48;

static auto getStages(KernelOp kernel) {
  return kernel.getStagesAttr().getAsRange<StageAttr>();
}

namespace {
class Chainer {
public:
  Chainer(gpu::GPUModuleOp module, int64_t sharedMemoryBytes, bool onRequest)
      : symbols(module), b(module.getContext()),
        target(GPUTarget::get(GPUTarget::isHopper(module), sharedMemoryBytes)),
        onRequest(onRequest) {}

  LogicalResult findChains(func::FuncOp function);
  /// Emits the code of all chains, and annotates their kernels.
  void finish();

private:
  /// A function to be, with the chained kernels that share it.
  struct Code {
    RebasedEntry entry;
    Teams teams;
    SmallVector<KernelOp, 1> kernels;
    /// By the mask of their inputs.
    std::map<uint64_t, KeptLoads> keptLoads;
  };
  struct Size {
    int64_t blocks, sharedBytes;
  };
  /// The number of a code, the mask of the inputs that it keeps, and how.
  using Variant = std::tuple<int64_t, uint64_t, KeptLoads::Use>;

  gpu::GPUFuncOp getEntry(StageAttr stage) {
    return symbols.lookup<gpu::GPUFuncOp>(stage.getEntry());
  }
  /// Why `stage` cannot be in a chain; empty if it can.
  std::string findObstacle(StageAttr stage, const Symbols &sizes);
  const Chain::Call &getCall(KernelOp kernel, StageAttr stage);
  void assignCode(Chain &chain);
  const KeptLoads &getKeptLoads(int64_t code, uint64_t inputs);
  int64_t getStepCode(Variant variant, std::optional<Residence> residence);
  Size place(Chain &chain);

  SymbolTable symbols;
  Builder b;
  GPUTarget target;
  bool onRequest;
  SmallVector<Chain, 0> chains;
  std::vector<Code> codes;
  std::unordered_map<size_t, SmallVector<int64_t, 1>> codesByHash;
  DenseMap<StringAttr, Chain::Call> callsByEntry;
  std::map<Variant, TileFunction> functions;
  std::map<std::pair<Variant, std::optional<Residence>>, int64_t> stepNumbers;
  SmallVector<StepCode> stepCodes;
};
} // namespace

std::string Chainer::findObstacle(StageAttr stage, const Symbols &sizes) {
  gpu::GPUFuncOp entry = getEntry(stage);
  if (hasOwnBarriers(entry))
    return "uses the copy engine or warpgroups";
  if (entry.getNumArguments() > kMaxParameters)
    return formatv("has {0} parameters, over the {1} of a chain",
                   entry.getNumArguments(), kMaxParameters);
  Teams teams = Teams::get(stage, target);
  if (teams.threads > kChainThreads)
    return formatv("has blocks of {0} threads, over the {1} of a chain",
                   teams.threads, kChainThreads);

  // A kernel of many waves hardly notices its launch, but would miss the
  // threads that a chain lacks.
  auto planned = entry->getAttrOfType<IntegerAttr>(
      NVVM::NVVMDialect::getMinctasmAttrName());
  int64_t resident =
      planned
          ? planned.getInt()
          : target.getResidentBlocks(teams.threads, /*registersPerThread=*/1,
                                     stage.getSharedBytes());
  int64_t wave = resident * target.multiprocessors;
  int64_t blocks = sizes.estimate(stage.getGridSizes().front());
  if (blocks > wave && resident > teams.count)
    return formatv("has {0} blocks, over the {1} of one wave", blocks, wave);
  return "";
}

/// A weight is prefetched for its first use, after which it may be in the
/// cache.
static void choosePrefetches(Chain &chain, const Symbols &sizes) {
  DenseSet<Value> loaded;
  for (Chain::Step &step : chain.steps)
    for (auto [index, input, argument] :
         llvm::enumerate(step.kernel.getInputs(), step.kernel.getInputArgs()))
      if (isWeight(input) && isWorthPrefetching(argument, sizes) &&
          loaded.insert(input).second && step.phase > 0)
        step.prefetches.push_back(index);
}

const Chain::Call &Chainer::getCall(KernelOp kernel, StageAttr stage) {
  auto [known, isNew] = callsByEntry.try_emplace(stage.getEntry());
  Chain::Call &call = known->second;
  if (!isNew)
    return call;

  RebasedEntry entry(getEntry(stage), kernel.getNumOperands());
  Teams teams = Teams::get(stage, target);
  call.offsetBytes = entry.offsetBytes;
  SmallVector<int64_t, 1> &alike = codesByHash[entry.hashCode()];
  auto *equal = llvm::find_if(alike, [&](int64_t number) {
    Code &code = codes[number];
    return code.teams == teams && code.entry.hasCodeOf(entry) &&
           code.kernels.front().getInputs().size() == kernel.getInputs().size();
  });
  call.function = equal == alike.end() ? int64_t(codes.size()) : *equal;
  if (equal == alike.end()) {
    alike.push_back(call.function);
    codes.push_back({std::move(entry), teams});
  }
  return call;
}

void Chainer::assignCode(Chain &chain) {
  for (Chain::Step &step : chain.steps) {
    for (StageAttr stage : getStages(step.kernel)) {
      step.calls.push_back(getCall(step.kernel, stage));
      codes[step.calls.back().function].kernels.push_back(step.kernel);
    }
  }
}

/// Drops the chains that `function` does not ask for, and tells it of all that
/// have a grid barrier.
static void followRequest(func::FuncOp function,
                          SmallVectorImpl<Chain> &chains) {
  llvm::erase_if(chains,
                 [](const Chain &chain) { return chain.getNumPhases() < 2; });
  auto starts = llvm::map_to_vector(
      chains, [](const Chain &chain) { return chain.firstKernel; });
  function->setAttr(kPossibleChainsAttr,
                    Builder(function).getDenseI64ArrayAttr(starts));
  ArrayRef<int64_t> requested =
      function->getAttrOfType<DenseI64ArrayAttr>(kRequestedChainsAttr);
  for (int64_t start : requested)
    if (!llvm::is_contained(starts, start))
      emitWarning(UnknownLoc::get(function.getContext()))
          << "the tuning record asks for a chain from kernel " << start
          << ", but none can start there";
  llvm::erase_if(chains, [&](const Chain &chain) {
    return !llvm::is_contained(requested, chain.firstKernel);
  });
}

LogicalResult Chainer::findChains(func::FuncOp function) {
  if (onRequest &&
      !function->getAttrOfType<DenseI64ArrayAttr>(kRequestedChainsAttr))
    return success();
  Symbols sizes = Symbols::of(function);
  DenseSet<Value> disjointWrites = findDisjointWrites(function.front());
  SmallVector<Chain, 0> found;
  Chain chain;
  int64_t position = 0;
  auto endChain = [&](const Twine &reason) {
    if (chain.steps.size() > 1) {
      chain.end = b.getStringAttr(reason);
      assignPhases(chain, disjointWrites);
      found.push_back(std::move(chain));
    }
    chain = {position};
  };

  for (KernelOp kernel : function.getOps<KernelOp>()) {
    if (kernel.getStartup())
      continue;
    ++position;
    if (!function->hasAttr(VTensorDialect::kArenaBytesAttr))
      return function.emitError("the buffers of the function are not packed");
    if (!kernel.getStages() ||
        !llvm::all_of(getStages(kernel), [&](StageAttr stage) {
          return getEntry(stage) && !stage.getStartsEarly();
        }))
      return kernel.emitOpError(
          "needs its entries as --vtc-gpu-codegen left them");

    std::string obstacle;
    for (StageAttr stage : getStages(kernel))
      if (obstacle.empty())
        obstacle = findObstacle(stage, sizes);
    if (obstacle.empty()) {
      chain.steps.push_back({kernel});
      continue;
    }
    if (!onRequest)
      kernel->setAttr(kUnchainedAttr, b.getStringAttr("it " + obstacle));
    endChain("kernel '" + kernel.getName() + "' " + obstacle);
  }
  endChain("the run ends");

  if (onRequest)
    followRequest(function, found);
  for (Chain &each : found) {
    choosePrefetches(each, sizes);
    assignCode(each);
    chains.push_back(std::move(each));
  }
  return success();
}

const KeptLoads &Chainer::getKeptLoads(int64_t code, uint64_t inputs) {
  Code &shared = codes[code];
  return shared.keptLoads.try_emplace(inputs, *shared.entry.function, inputs)
      .first->second;
}

/// Returns the number by which the table selects it.
int64_t Chainer::getStepCode(Variant variant,
                             std::optional<Residence> residence) {
  auto [number, isNew] =
      stepNumbers.try_emplace({variant, residence}, stepCodes.size());
  if (!isNew)
    return number->second;
  if (!functions.contains(variant)) {
    auto [index, inputs, use] = variant;
    const Code &code = codes[index];
    functions[variant] = TileFunction::create(
        *code.entry.function, code.teams, code.kernels, symbols,
        inputs ? &getKeptLoads(index, inputs) : nullptr, use);
  }
  stepCodes.push_back({functions[variant], residence});
  return number->second;
}

static uint64_t getReadOnlyInputs(gpu::GPUFuncOp entry) {
  uint64_t inputs = 0;
  for (unsigned i : llvm::seq(entry.getNumArguments()))
    if (entry.getArgAttr(i, LLVM::LLVMDialect::getNoAliasAttrName()))
      inputs |= uint64_t{1} << i;
  return inputs;
}

/// Divides shared memory, and has the calls select step codes in place of
/// codes. A chain has a block on each multiprocessor,
/// unless no phase has that many tiles.
Chainer::Size Chainer::place(Chain &chain) {
  SmallVector<int64_t> tiles(chain.getNumPhases()), workingBytes(tiles.size());
  for (const Chain::Step &step : chain.steps) {
    for (StageAttr stage : getStages(step.kernel)) {
      tiles[step.phase] += stage.getGridSizes().front().asConstant().value_or(
          target.multiprocessors);
      Teams teams = Teams::get(stage, target);
      workingBytes[step.phase] =
          std::max(workingBytes[step.phase], teams.count * teams.sharedBytes);
    }
  }
  int64_t blocks =
      std::clamp<int64_t>(*llvm::max_element(tiles), 1, target.multiprocessors);
  int64_t sharedBytes = *llvm::max_element(workingBytes);

  SmallVector<Recurrence, 0> recurrences =
      planResidences({chain, blocks, target.sharedMemoryBytes, workingBytes,
                      [&](int64_t code) {
                        return getReadOnlyInputs(*codes[code].entry.function);
                      },
                      [&](int64_t code, uint64_t inputs) {
                        return getKeptLoads(code, inputs).getTileBytes();
                      }});
  SmallVector<const Recurrence *> owners(chain.steps.size());
  for (const Recurrence &recurrence : recurrences) {
    sharedBytes = std::max(sharedBytes, recurrence.endBytes);
    for (size_t step : recurrence.steps)
      owners[step] = &recurrence;
  }

  using enum KeptLoads::Use;
  for (auto [position, step, owner] : llvm::enumerate(chain.steps, owners)) {
    bool reads = owner && position != owner->steps.front();
    for (Chain::Call &call : step.calls)
      call.function = getStepCode(
          {call.function, owner ? owner->inputs : 0, reads ? Read : Fill},
          owner ? std::optional(owner->residence) : std::nullopt);
    if (reads)
      step.kernel->setAttr(kResidentAttr, b.getUnitAttr());
  }
  return {blocks, sharedBytes};
}

void Chainer::finish() {
  if (chains.empty())
    return;
  auto sizes =
      llvm::map_to_vector(chains, [&](Chain &chain) { return place(chain); });
  StringAttr entry = createChainEntry(stepCodes, symbols).getNameAttr();
  for (auto [chain, size] : llvm::zip_equal(chains, sizes)) {
    chain.stage = StageAttr::get(
        b.getContext(), entry, b.getDenseI64ArrayAttr({size.blocks, 1, 1}),
        b.getDenseI64ArrayAttr({kChainThreads, 1, 1}), size.sharedBytes,
        /*tensorMaps=*/{}, /*startsEarly=*/false);
    chain.annotate();
  }
}

namespace {
struct ChainKernels : vtc::impl::ChainKernelsBase<ChainKernels> {
  using Base::Base;

  void runOnOperation() override {
    auto modules = getOperation().getOps<gpu::GPUModuleOp>();
    if (!llvm::hasSingleElement(modules)) {
      emitError(getOperation().getLoc(), "expected exactly one gpu.module");
      return signalPassFailure();
    }
    Chainer chainer(*modules.begin(), sharedMemoryBytes, onRequest);
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.isExternal() && failed(chainer.findChains(function)))
        return signalPassFailure();
    chainer.finish();
  }
};
} // namespace
