//===- PackWeights.cpp - Lay constant operands out in panels --------------===//
//
// A panel holds the columns of one register tile for the whole of K, so that
// the tile reads it from end to end. With tiles of 16 columns, a K x N weight
// becomes the view
//
//   (k, n) -> src0(n floordiv 16, k, n mod 16)
//
// of a buffer that a start-up kernel fills. The schedule needs no word of this:
// it sees from the map that there is nothing left to pack.
//
//===----------------------------------------------------------------------===//

#include "MatmulPlan.h"
#include "VTC/CodeGen/CPU/Passes.h"
#include "VTC/CodeGen/Common/Repack.h"
#include "VTC/Dialect/VTensor/IR/Bands.h"
#include "WinogradPlan.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace vtc {
#define GEN_PASS_DEF_CPUPACKWEIGHTS
#include "VTC/CodeGen/CPU/Passes.h.inc"
} // namespace vtc

using namespace mlir;
using namespace vtc;
using namespace vtc::cpu;
using namespace vtc::vtensor;

namespace {
struct PanelLayout {
  SmallVector<int64_t> shape;
  /// From the operand to the buffer, and back.
  IndexMap toPanels, fromPanels;
};
} // namespace

/// Returns nothing unless the columns are one dimension of the operand, and the
/// panels have a static size.
static std::optional<PanelLayout> getPanelLayout(const Operand &operand,
                                                 const LoopGroup &columnLoops,
                                                 const LoopGroup &depthLoops,
                                                 int64_t width) {
  Value tensor = operand.tensor;

  ArrayRef<int64_t> shape = cast<ShapedType>(tensor.getType()).getShape();
  auto footprint = codegen::Footprint::ofValue(tensor);
  auto dependsOn = [&](unsigned dim, const LoopGroup &group) {
    return llvm::any_of(group.dims, [&](unsigned loop) {
      return operand.coords[dim].dependsOn(loop);
    });
  };
  // A dimension that is broadcast gets no room.
  SmallVector<unsigned> order, columns, depth;
  for (unsigned dim = 0; dim < shape.size(); ++dim)
    if (footprint.dependsOn(dim))
      (dependsOn(dim, columnLoops)  ? columns
       : dependsOn(dim, depthLoops) ? depth
                                    : order)
          .push_back(dim);
  if (llvm::any_of(
          llvm::concat<unsigned>(order, depth),
          [&](unsigned dim) { return ShapedType::isDynamic(shape[dim]); }) ||
      columns.size() != 1 || shape[columns[0]] != columnLoops.getSize())
    return std::nullopt;
  unsigned column = columns[0];
  order.push_back(column);
  llvm::append_range(order, depth);

  PanelLayout layout;
  Coords forward, backward(shape.size());
  for (auto [position, dim] : llvm::enumerate(order)) {
    int64_t step = dim == column ? width : 1;
    layout.shape.push_back(divideCeilSigned(shape[dim], step));
    forward.push_back(Expr::dim(dim).floorDiv(step));
    backward[dim] = Expr::dim(position) * step;
  }
  layout.shape.push_back(width);
  forward.push_back(Expr::dim(column).mod(width));
  backward[column] = backward[column] + Expr::dim(order.size());

  layout.toPanels = IndexMap::get(getDomain(tensor), forward);
  Guard inside = {lessThan(backward[column], shape[column])};
  layout.fromPanels =
      IndexMap(Domain(layout.shape),
               {Piece::getSource(0, backward, inside), Piece::getFill(0.0)})
          .simplify();
  return layout;
}

/// `part` is `kernel`, or a part of it for one band. `getOrigin` leads from the
/// values of the one to those of the other, if there are such.
static void packWeights(KernelOp kernel, KernelOp part,
                        llvm::function_ref<Value(Value)> getOrigin,
                        const Host &host) {
  std::optional<Contraction> contraction = matchContraction(part);
  if (!contraction)
    return;
  auto isRepackable = [&](Value tensor) {
    Value origin = getOrigin(tensor);
    return origin && origin.getType() == tensor.getType() &&
           codegen::isConstantView(kernel, origin);
  };
  std::optional<MatmulPlan> requested =
      MatmulPlan::getRequested(kernel, *contraction, host, isRepackable);
  MatmulPlan plan = requested
                        ? *requested
                        : MatmulPlan::get(*contraction, host, isRepackable);
  int64_t lanes = host.getNumLanes();
  auto pack = [&](const Operand &operand, const LoopGroup &columns,
                  const LoopGroup &depth, int64_t vectors) {
    if (!isRepackable(operand.tensor))
      return;
    if (std::optional<PanelLayout> layout =
            getPanelLayout(operand, columns, depth, vectors * lanes))
      codegen::repack(getOrigin(contraction->op.getResult(0)).getDefiningOp(),
                      getOrigin(operand.tensor), layout->toPanels,
                      layout->fromPanels, "_panels");
  };
  if (std::optional<WinogradPlan> winograd =
          requested ? std::nullopt
                    : WinogradPlan::get(*contraction, host, plan.cycles))
    return pack(winograd->filter, winograd->filters,
                LoopGroup(*contraction, contraction->kDims),
                winograd->tileVectors);

  // What is read once gains too little to be worth keeping twice.
  bool gains = plan.streamedVectors || plan.rows.getSize() > kMaxStreamedRows;
  if (plan.rows.getSize() <= plan.tileRows &&
      !(gains && isRepackable(plan.vectors.tensor) &&
        codegen::isOwnedBy(kernel, getOrigin(plan.vectors.tensor))) &&
      (!plan.stagesVectors || plan.vectors.getStride(plan.depth) == 1))
    return;
  // Panels of less than a vector would be mostly padding.
  if (!plan.isInPanels && plan.getNumTaps() == 1 &&
      plan.x.steps.getSize() >= lanes)
    pack(plan.vectors, plan.x.steps, plan.depth, plan.tileVectors);
}

namespace {
struct CPUPackWeightsPass : vtc::impl::CPUPackWeightsBase<CPUPackWeightsPass> {
  using Base::Base;

  void runOnOperation() override {
    Host host = Host::get(getOperation(), threads);
    host.isExact = exact;
    for (KernelOp kernel : llvm::to_vector(getOperation().getOps<KernelOp>())) {
      if (kernel.getStartup())
        continue;
      std::optional<Bands> bands = Bands::split(kernel);
      if (!bands) {
        packWeights(kernel, kernel, [](Value value) { return value; }, host);
        continue;
      }
      for (const Bands::Part &part : bands->parts)
        packWeights(
            kernel, part.kernel,
            [&](Value value) { return part.origins.lookup(value); },
            host.withinTask());
    }
  }
};
} // namespace
