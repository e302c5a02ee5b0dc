//===- KeptLoads.cpp - Loads that later steps repeat ----------------------===//

#include "KeptLoads.h"

#include "ChainBuilder.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace vtc::codegen;

/// Far more than shared memory holds of any load.
static constexpr int64_t kMaxTrips = 1 << 16;

/// For a loop that counts from 0 to a constant.
static std::optional<int64_t> getTrips(scf::ForOp loop) {
  if (!isZeroInteger(loop.getLowerBound()) || !isOneInteger(loop.getStep()))
    return std::nullopt;
  std::optional<int64_t> end = getConstantIntValue(loop.getUpperBound());
  return end > 0 && end <= kMaxTrips ? end : std::nullopt;
}

static int64_t getBytes(LLVM::LoadOp load) {
  return int64_t(DataLayout().getTypeSize(load.getType()));
}

namespace {
/// Tells what is the same in every step, for one thread of one tile.
class Repetition {
public:
  Repetition(gpu::GPUFuncOp entry, uint64_t inputs) : entry(entry) {
    for (BlockArgument parameter : entry.getArguments())
      known[parameter] = inputs >> parameter.getArgNumber() & 1;
  }

  bool repeats(Value value) {
    if (auto found = known.find(value); found != known.end())
      return found->second;
    bool result = false;
    if (Operation *op = value.getDefiningOp())
      result = isMemoryEffectFree(op) && !op->getNumRegions() &&
               !isa<LLVM::InlineAsmOp, LLVM::AddressOfOp>(op) &&
               isa<arith::ArithDialect, gpu::GPUDialect, LLVM::LLVMDialect>(
                   op->getDialect()) &&
               llvm::all_of(op->getOperands(),
                            [&](Value operand) { return repeats(operand); });
    else if (scf::ForOp loop = scf::getForInductionVarOwner(value))
      result = getTrips(loop).has_value();
    return known[value] = result;
  }

  /// How often `op` may run, if it does at the same times in every step.
  std::optional<int64_t> countRuns(Operation *op) {
    int64_t runs = 1;
    for (op = op->getParentOp(); op != entry; op = op->getParentOp()) {
      if (auto branch = dyn_cast<scf::IfOp>(op);
          branch && repeats(branch.getCondition()))
        continue;
      auto loop = dyn_cast<scf::ForOp>(op);
      runs *= loop ? getTrips(loop).value_or(0) : 0;
      if (runs == 0 || runs > kMaxTrips)
        return std::nullopt;
    }
    return runs;
  }

private:
  gpu::GPUFuncOp entry;
  DenseMap<Value, bool> known;
};
} // namespace

KeptLoads::KeptLoads(gpu::GPUFuncOp entry, uint64_t inputs)
    : threads(entry.getKnownBlockSizeAttr()[0]) {
  constexpr int64_t kVectorBytes = 16, kLineBytes = 128;
  Repetition repetition(entry, inputs);
  entry.walk([&](LLVM::LoadOp load) {
    int64_t bytes = getBytes(load);
    if (kVectorBytes % bytes != 0 || !repetition.repeats(load.getAddr()))
      return;
    if (std::optional<int64_t> runs = repetition.countRuns(load)) {
      loads.push_back({load, tileBytes});
      tileBytes += int64_t(llvm::alignTo(*runs * threads * bytes, kLineBytes));
    }
  });
}

void KeptLoads::rewrite(const IRMapping &copies, Value memory, Use use) const {
  for (auto [original, offsetBytes] : loads) {
    auto load =
        copies.lookup(original.getResult()).getDefiningOp<LLVM::LoadOp>();
    ChainBuilder b(load.getLoc(), load);
    // Neighbouring threads have neighbouring places, so no two meet in a bank.
    Value place = b.getX<gpu::ThreadIdOp>();
    int64_t stride = threads;
    for (auto loop = load->getParentOfType<scf::ForOp>(); loop;
         loop = loop->getParentOfType<scf::ForOp>()) {
      Value trip = loop.getInductionVar();
      if (trip.getType() != b.getI32Type())
        trip = b.make<arith::TruncIOp>(b.getI32Type(), trip);
      place = b.make<arith::AddIOp>(
          place, b.make<arith::MulIOp>(trip, b.getNumber(stride)));
      stride *= getTrips(loop).value_or(1);
    }
    int64_t bytes = getBytes(load);
    Value pointer = b.advance(
        b.advance(memory, b.make<arith::MulIOp>(place, b.getNumber(bytes))),
        b.getNumber(offsetBytes));
    if (use == Use::Read) {
      load.getAddrMutable().assign(pointer);
      load.setAlignment(bytes);
      continue;
    }
    b.setInsertionPointAfter(load);
    b.make<LLVM::StoreOp>(load.getResult(), pointer, unsigned(bytes));
  }
}
