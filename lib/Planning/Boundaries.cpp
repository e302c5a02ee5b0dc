//===- Boundaries.cpp - What flows between kernels ------------------------===//

#include "VTC/Planning/Boundaries.h"

#include "VTC/Dialect/VTensor/IR/Compute.h"
#include "VTC/Dialect/VTensor/Transforms/Fusions.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace vtc::vtensor;
using llvm::formatv;

namespace vtc {

static SmallVector<StringRef> listNodes(KernelOp kernel) {
  SetVector<StringRef, SmallVector<StringRef>> names;
  for (Operation &op : *kernel.getBody())
    if (auto loc = op.getLoc()->findInstanceOf<NameLoc>();
        loc && isa<linalg::GenericOp, AttentionOp>(op))
      names.insert(loc.getName());
  return names.takeVector();
}

static StringRef getName(KernelOp kernel) {
  auto loc = kernel.getLoc()->findInstanceOf<NameLoc>();
  return loc ? loc.getName().getValue() : kernel.getName();
}

/// For a reader whose results each need a single element of `writer`'s.
static std::string explainOneToOne(KernelOp writer, KernelOp reader,
                                   double reuse) {
  StringRef name = getName(reader);
  if (reader.getKind() == KernelKind::Copy ||
      reader.getKind() == KernelKind::Scatter)
    return formatv("'{0}' moves them in a kernel of its own", name);
  if (reuse > 1)
    return formatv("'{0}' uses each of them {1:f0} times", name, reuse);
  for (Value input : reader.getInputs())
    if (auto other = input.getDefiningOp<KernelOp>();
        other && !other.getStartup() && writer->isBeforeInBlock(other))
      return formatv("'{0}' also needs '{1}', which runs later", name,
                     getName(other));
  if (reader.getKind() != KernelKind::Elementwise)
    return formatv("'{0}' has loops of its own", name);
  return formatv("'{0}' does not line up with this kernel's loops", name);
}

static std::string explain(KernelOp writer, KernelOp reader,
                           const Dependence &dependence) {
  auto needs = [&](StringRef part) -> std::string {
    return formatv("each result of '{0}' needs {1} of them", getName(reader),
                   part);
  };
  switch (dependence.reach) {
  case Reach::OneToOne:
    return explainOneToOne(writer, reader, dependence.reuse);
  case Reach::Window:
    return needs("a window");
  case Reach::Row:
    return needs("a whole row");
  case Reach::All:
    return needs("all");
  case Reach::Lookup:
    return formatv("'{0}' picks among them by indices", getName(reader));
  }
  llvm_unreachable("unknown reach");
}

static std::string explainEnd(const Boundary &boundary,
                              ArrayRef<Boundary> all) {
  if (boundary.readers.empty())
    return "no later kernel reads its results";
  const auto &[position, dependence] = *llvm::max_element(
      boundary.readers, [](const auto &lhs, const auto &rhs) {
        return lhs.second.reach < rhs.second.reach;
      });
  std::string text = "its elements go through memory because " +
                     explain(boundary.kernel, all[position].kernel, dependence);
  if (boundary.readers.size() > 1)
    text += formatv("; {0} kernels read them", boundary.readers.size());
  if (auto apart = boundary.kernel->getAttrOfType<StringAttr>(kApartAttr))
    text += formatv("; they are not fused, since {0}", apart.getValue());
  return text;
}

/// The one index of the first dimension at which `kernel` uses `buffer`, if
/// there is one. The steps of a recurrence each have their own.
static std::optional<int64_t> findRow(KernelOp kernel, Value buffer) {
  std::optional<int64_t> row;
  for (auto [operand, argument] : llvm::zip_equal(
           kernel.getOperands(), kernel.getBody()->getArguments())) {
    if (operand != buffer)
      continue;
    for (Operation *user : argument.getUsers()) {
      std::optional<BoundMap> map;
      if (auto view = dyn_cast<ViewOp>(user))
        map = view.getBoundMap();
      else if (auto store = dyn_cast<StoreOp>(user))
        map = store.getBoundMap();
      if (!map || llvm::is_contained(map->lookups, argument))
        return std::nullopt;
      for (const Piece &piece : map->map.getPieces()) {
        if (!piece.isSource() || map->sources[piece.source] != argument)
          continue;
        std::optional<int64_t> own =
            piece.coords.empty() ? std::nullopt : piece.coords[0].asConstant();
        if (!own || row.value_or(*own) != own)
          return std::nullopt;
        row = own;
      }
    }
  }
  return row;
}

std::vector<Boundary> findBoundaries(func::FuncOp function) {
  std::vector<Boundary> all;
  // A buffer is a chain of values. These are the kernels behind each link.
  struct Write {
    unsigned position;
    std::optional<int64_t> row;
  };
  DenseMap<Value, SmallVector<Write, 1>> writers;
  for (KernelOp kernel : function.getOps<KernelOp>()) {
    if (kernel.getStartup())
      continue;
    unsigned position = all.size();
    all.push_back({kernel, listNodes(kernel)});
    for (auto &[buffer, dependence] : findDependences(kernel)) {
      std::optional<int64_t> row = findRow(kernel, buffer);
      for (const Write &write : writers.lookup(buffer))
        if (!row || !write.row || row == write.row)
          all[write.position].readers[position].join(dependence);
    }
    for (auto [output, result] :
         llvm::zip_equal(kernel.getOutputs(), kernel.getResults())) {
      SmallVector<Write, 1> behind = writers.lookup(output);
      behind.push_back({position, findRow(kernel, output)});
      writers[result] = std::move(behind);
    }
  }
  for (Boundary &boundary : all)
    boundary.end = explainEnd(boundary, all);
  return all;
}

} // namespace vtc
