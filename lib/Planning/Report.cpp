//===- Report.cpp - What the compiler did to a model ----------------------===//

#include "VTC/Planning/Report.h"

#include "VTC/Dialect/VTensor/IR/Chain.h"
#include "VTC/Dialect/VTensor/IR/Compute.h"
#include "VTC/Planning/Boundaries.h"
#include "VTC/Planning/MemoryUse.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace vtc::vtensor;
namespace json = llvm::json;

namespace vtc {

json::Value toJSON(StringRef text) {
  return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
}

json::Value toJSON(Attribute attribute) {
  if (!attribute)
    return nullptr;
  return TypeSwitch<Attribute, json::Value>(attribute)
      .Case([](BoolAttr flag) { return flag.getValue(); })
      .Case([](IntegerAttr number) { return number.getInt(); })
      .Case([](FloatAttr number) { return number.getValueAsDouble(); })
      .Case([](StringAttr text) { return toJSON(text.getValue()); })
      .Case([](ArrayAttr list) {
        json::Array array;
        for (Attribute element : list)
          array.push_back(toJSON(element));
        return array;
      })
      .Case([](DictionaryAttr fields) {
        json::Object object;
        for (NamedAttribute field : fields)
          object[field.getName().str()] = toJSON(field.getValue());
        return object;
      })
      .Default([](Attribute) { return nullptr; });
}

static ArrayAttr getList(Operation *op, StringRef name) {
  auto list = op->getAttrOfType<ArrayAttr>(name);
  return list ? list : ArrayAttr::get(op->getContext(), {});
}

/// Two for each multiply-add of the kernel's products, at typical sizes.
static double countFlops(KernelOp kernel) {
  double multiplyAdds = 0;
  for (Operation &op : *kernel.getBody()) {
    if (std::optional<Contraction> product = Contraction::match(&op))
      multiplyAdds += llvm::product_of(product->extents, 1.0);
    if (auto attention = dyn_cast<AttentionOp>(op)) {
      Expr keys = getDomain(attention.getKey()).getExtents().end()[-2];
      multiplyAdds += double(Symbols::of(kernel).estimate(keys)) *
                      double(estimateElements(attention.getQuery()) +
                             estimateElements(attention.getResult()));
    }
  }
  return 2 * multiplyAdds;
}

static json::Array describeChains(func::FuncOp function, json::Array &kernels) {
  json::Array chains;
  for (const Chain &chain : Chain::getAll(function)) {
    for (auto [index, step] : llvm::enumerate(chain.steps))
      (*kernels[chain.firstKernel + index].getAsObject())["phase"] = step.phase;
    chains.push_back(json::Object{
        {"first_kernel", chain.firstKernel},
        {"kernels", chain.steps.size()},
        {"phases", chain.getNumPhases()},
        {"blocks", chain.stage.getGridSizes().front().asConstant()},
        {"end", toJSON(chain.end)}});
  }
  return chains;
}

/// The largest of the three parts of an estimate.
static StringRef getBound(const Estimate &cost, const Target &target) {
  if (target.launchUs > std::max(cost.trafficUs, cost.arithmeticUs))
    return "launch";
  return cost.trafficUs > cost.arithmeticUs ? "memory" : "arithmetic";
}

static void describeBoundary(const Boundary &boundary, json::Object &entry) {
  json::Array nodes, readers;
  for (StringRef node : boundary.nodes)
    nodes.push_back(toJSON(node));
  for (auto &[position, dependence] : boundary.readers)
    readers.push_back(json::Object{{"kernel", position},
                                   {"reach", stringifyReach(dependence.reach)},
                                   {"reuse", dependence.reuse}});
  entry["nodes"] = std::move(nodes);
  entry["readers"] = std::move(readers);
  entry["end"] = toJSON(boundary.end);
}

json::Object buildReport(func::FuncOp function, const Target &target) {
  json::Array kernels;
  DenseSet<Attribute> copied;
  int64_t launches = 0;
  for (const Boundary &boundary : findBoundaries(function)) {
    KernelOp kernel = boundary.kernel;
    Estimate cost = estimate(target, kernel);
    json::Object entry{{"name", kernel.getName().str()},
                       {"kind", stringifyKernelKind(kernel.getKind())},
                       {"flops", countFlops(kernel)},
                       {"estimated_us", cost.us},
                       {"estimated_bytes", static_cast<int64_t>(cost.bytes)},
                       {"bound", getBound(cost, target)}};
    describeBoundary(boundary, entry);
    if (auto loc = kernel.getLoc()->findInstanceOf<NameLoc>())
      entry["node"] = toJSON(loc.getName());
    if (auto names = kernel->getAttrOfType<ArrayAttr>(kCopiesAttr)) {
      entry["copies"] = toJSON(names);
      copied.insert_range(names);
    }
    if (Attribute reason = kernel->getAttr(kUnchainedAttr))
      entry["unchained"] = toJSON(reason);
    if (kernel->hasAttr(kResidentAttr))
      entry["resident"] = true;
    if (kernel->hasAttr(kSharesLaunchAttr))
      entry["shares_launch"] = true;
    else
      ++launches;
    kernels.push_back(std::move(entry));
  }

  json::Array chains = describeChains(function, kernels);
  for (const json::Value &chain : chains)
    launches -= *chain.getAsObject()->getInteger("kernels") - 1;

  ArrayAttr movement = getList(function, kMovementAttr);
  int64_t eliminated = llvm::count_if(
      movement, [&](Attribute name) { return !copied.contains(name); });
  SmallVector<int64_t> live = countLiveBytes(function);
  return json::Object{
      {"kernels", std::move(kernels)},
      {"chains", std::move(chains)},
      {"launches", launches},
      {"movement",
       json::Object{{"total", movement.size()}, {"eliminated", eliminated}}},
      {"arena_bytes", getArenaBytes(function)},
      {"intermediate_traffic_bytes", countIntermediateTraffic(function)},
      {"selection", toJSON(function->getAttr(kSelectionAttr))},
      {"max_arena_bytes", getMaxArenaBytes(function)},
      {"peak_live_bytes", *llvm::max_element(live)},
      {"decisions", toJSON(getList(function, kDecisionsAttr))}};
}

} // namespace vtc
