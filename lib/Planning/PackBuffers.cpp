//===- PackBuffers.cpp - Give each buffer a place -------------------------===//

#include "VTC/Planning/Buffers.h"

#include "PackSlots.h"

#include "VTC/Dialect/VTensor/IR/Slots.h"
#include "VTC/Planning/Arena.h"
#include "VTC/Planning/Passes.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc {

#define GEN_PASS_DEF_PACKBUFFERS
#include "VTC/Planning/Passes.h.inc"

/// What a GPU allocation is aligned to, and a multiple of every cache line.
static constexpr int64_t kAlignmentBytes = 256;
/// What kernels rely on.
static constexpr int64_t kLeastAlignmentBytes = 64;

/// Buffers of one size that have one place, each taking over from the last.
using Chain = SmallVector<const Buffer *, 1>;

/// The intermediates, in the order of their first uses.
static FailureOr<std::vector<Chain>> findChains(func::FuncOp function,
                                                ArrayRef<Buffer> buffers) {
  DenseMap<Value, Value> firsts = findFirstValues(function), donors;
  for (KernelOp kernel : function.getOps<KernelOp>()) {
    Attribute attribute = kernel->removeAttr(kReusesAttr);
    if (!attribute)
      continue;
    auto inputs = dyn_cast<DenseI64ArrayAttr>(attribute);
    if (!inputs || inputs.size() != kernel.getNumResults() ||
        llvm::any_of(inputs.asArrayRef(), [&](int64_t input) {
          return input < -1 || input >= std::ssize(kernel.getInputs());
        }))
      return kernel.emitOpError("needs the position of an input, or -1, for "
                                "each output in '")
             << kReusesAttr << "'";
    for (auto [output, input] :
         llvm::zip_equal(kernel.getOutputs(), inputs.asArrayRef()))
      if (input >= 0)
        donors[output] = firsts.at(kernel.getInputs()[input]);
  }

  std::vector<Chain> chains;
  DenseMap<Value, size_t> positions;
  for (const Buffer &buffer : buffers) {
    if (!buffer.isIntermediate())
      continue;
    size_t position =
        positions.lookup_or(donors.lookup(buffer.first), chains.size());
    if (position == chains.size())
      chains.emplace_back();
    else if (const Buffer *donor = chains[position].back();
             donor->lastUse != buffer.firstUse ||
             donor->getBytes() != buffer.getBytes())
      return buffer.first.user_begin()->emitOpError(
          "reuses an input that is still needed or has another size");
    chains[position].push_back(&buffer);
    positions[buffer.first] = position;
  }
  return chains;
}

static AllocOp place(const Buffer &buffer, Space space, int64_t position) {
  Operation *empty = buffer.first.getDefiningOp();
  OpBuilder builder(empty);
  auto alloc = AllocOp::create(builder, empty->getLoc(), buffer.first.getType(),
                               space, position);
  empty->replaceAllUsesWith(alloc);
  SetVector<Value> sizes(llvm::from_range, empty->getOperands());
  empty->erase();
  for (Value size : sizes)
    if (size.use_empty() && size.getDefiningOp<SizeOp>())
      size.getDefiningOp()->erase();
  return alloc;
}

/// Returns the size of the arena.
static int64_t placeInArena(ArrayRef<Chain> chains) {
  auto packed = llvm::map_to_vector(chains, [](const Chain &chain) {
    return ArenaBuffer{getSizeBytes(chain.front()->first.getType()),
                       chain.front()->firstUse, chain.back()->lastUse};
  });
  int64_t peak = getPeakBytes(packed);
  bool doesPaddingShow =
      getPeakBytes(packed, kAlignmentBytes) - peak > peak / 50;
  int64_t arenaBytes = packArena(packed, doesPaddingShow ? kLeastAlignmentBytes
                                                         : kAlignmentBytes);
  for (auto [chain, placed] : llvm::zip_equal(chains, packed))
    for (const Buffer *buffer : chain)
      place(*buffer, Space::Arena, placed.offsetBytes);
  return arenaBytes;
}

static void placeInSlots(ArrayRef<Chain> chains, const Symbols &symbols) {
  auto packed = llvm::map_to_vector(chains, [](const Chain &chain) {
    return SlotBuffer{chain.front()->getBytes(), chain.front()->firstUse,
                      chain.back()->lastUse};
  });
  packSlots(packed, symbols);
  for (auto [chain, placed] : llvm::zip_equal(chains, packed)) {
    for (const Buffer *buffer : chain) {
      AllocOp alloc = place(*buffer, Space::Slot, placed.firstSlot);
      if (placed.lastSlot != placed.firstSlot)
        alloc->setAttr(kLastSlotAttr,
                       Builder(alloc).getI64IntegerAttr(placed.lastSlot));
    }
  }
}

namespace {

struct PackBuffersPass : impl::PackBuffersBase<PackBuffersPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!function.getOps<AllocOp>().empty()) {
      function.emitError("buffers are packed already");
      return signalPassFailure();
    }
    separateEmpties(function);
    FailureOr<std::vector<Buffer>> buffers = findBuffers(function);
    if (failed(buffers))
      return signalPassFailure();
    FailureOr<std::vector<Chain>> chains = findChains(function, *buffers);
    if (failed(chains))
      return signalPassFailure();

    extendOverPhases(function, *buffers);

    int64_t numPersistent = 0;
    for (const Buffer &buffer : *buffers) {
      if (!buffer.first.getDefiningOp<tensor::EmptyOp>())
        continue;
      if (buffer.result)
        place(buffer, Space::Output, *buffer.result);
      else if (buffer.isWrittenAtStartup)
        place(buffer, Space::Persistent, numPersistent++);
    }

    std::vector<Chain> fixed, symbolic;
    for (Chain &chain : *chains) {
      bool needsSlot = llvm::any_of(chain, [](const Buffer *buffer) {
        return isSymbolic(buffer->first.getDefiningOp());
      });
      (needsSlot ? symbolic : fixed).push_back(std::move(chain));
    }
    placeInSlots(symbolic, Symbols::of(function));
    function->setAttr(VTensorDialect::kArenaBytesAttr,
                      Builder(function).getI64IntegerAttr(placeInArena(fixed)));
  }
};

} // namespace
} // namespace vtc
