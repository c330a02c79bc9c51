#include "collector/bpf/kernel_probes.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include "base/status.h"
#include "collector/bpf/programs.skel.h"
#include "collector/bpf/type_subset.h"
#include "collector/bpf/uprobes.h"
#include "collector/perf/perf_open.h"

namespace stepscope {
namespace {

int PrintIfAsked(libbpf_print_level level, const char* format, va_list arguments) {
  static const bool asked = std::getenv("STEPSCOPE_BPF_LOG") != nullptr;
  return asked && level != LIBBPF_DEBUG ? std::vfprintf(stderr, format, arguments) : 0;
}

// Whether this process may load tracing programs, found by loading an empty one.
bool MayTrace() {
  const bpf_insn instructions[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                   {.code = BPF_JMP | BPF_EXIT}};
  const UniqueFd program(
      bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, nullptr, "GPL", instructions, 2, nullptr));
  return program.valid() || (errno != EPERM && errno != EACCES);
}

}  // namespace

absl::StatusOr<std::shared_ptr<KernelProbes>> KernelProbes::Load(KernelFeatures allowed) {
  if (!allowed.bpf) return absl::UnavailableError("STEPSCOPE_WITHOUT turns it off");
  if (const KernelVersion& kernel = allowed.kernel; kernel.FreezesInUserCopies()) {
    return absl::UnavailableError(
        absl::StrCat("copying stacks with it can freeze the host on Linux ", kernel.major, ".",
                     kernel.minor, ".", kernel.patch));
  }
  libbpf_set_print(PrintIfAsked);
  if (!MayTrace()) return absl::PermissionDeniedError(kLacksRights);
  std::shared_ptr<KernelProbes> probes(new KernelProbes());
  RETURN_IF_ERROR(probes->Start(allowed));
  return probes;
}

absl::Status KernelProbes::Start(KernelFeatures allowed) {
  std::unique_ptr<btf, decltype(&btf__free)> types(btf__load_vmlinux_btf(), btf__free);
  if (types == nullptr) return ErrnoError("cannot read the kernel's types (BTF)");
  const auto has = [&](const char* type) {
    return btf__find_by_name_kind(types.get(), type, BTF_KIND_TYPEDEF) > 0;
  };
  features_.sched_exit = allowed.sched_exit && has("btf_trace_sched_exit_tp");
  features_.watchpoints = allowed.watchpoints;
  features_.copy_slowdown = allowed.copy_slowdown;
  features_.marks = has("btf_trace_fcntl_setlk");
  const bool has_page_faults = has("btf_trace_page_fault_user");
  // Without a file of types, libbpf also looks among modules for a type that this kernel lacks,
  // which needs CAP_SYS_ADMIN.
  const UniqueFd subset(memfd_create("types", MFD_CLOEXEC));
  const std::string subset_path = DescriptorPath(subset.get());
  const bpf_object_open_opts options{.sz = sizeof options, .btf_custom_path = subset_path.c_str()};
  skeleton_ = programs::open(&options);
  if (skeleton_ == nullptr) return ErrnoError("cannot open the BPF programs");
  RETURN_IF_ERROR(WriteTypeSubset(types.get(), bpf_object__btf(skeleton_->obj), subset.get()));
  types.reset();
  skeleton_->rodata->has_sched_exit = static_cast<int>(features_.sched_exit);
  bpf_map__set_max_entries(skeleton_->maps.python_scratch,
                           PYTHON_WALKS_OF_CPU * libbpf_num_possible_cpus());
  bpf_program__set_autoload(skeleton_->progs.on_switched_in, features_.sched_exit);
  bpf_program__set_autoload(skeleton_->progs.on_lock_request, features_.marks);
  bpf_program__set_autoload(skeleton_->progs.on_page_fault, has_page_faults);
  bpf_program__set_expected_attach_type(skeleton_->progs.on_multi_probe,
                                        static_cast<bpf_attach_type>(kUprobeMultiAttachType));
  if (programs::load(skeleton_) != 0) return ErrnoError("the kernel refused the programs");
  features_.uprobe_multi =
      allowed.uprobe_multi && HasUprobeMulti(bpf_program__fd(skeleton_->progs.on_multi_probe));
  features_.uprobes = allowed.uprobes && (features_.uprobe_multi || HasPerfUprobes());
  ASSIGN_OR_RETURN(
      slots_, SharedMapping::Create(bpf_map__fd(skeleton_->maps.slots),
                                    MAX_THREADS * sizeof(thread_slot), PROT_READ | PROT_WRITE));
  return absl::OkStatus();
}

absl::Status KernelProbes::HookIntoScheduler() {
  if (!hooked_ && programs::attach(skeleton_) != 0) {
    return WithRemedy(ErrnoError("cannot attach the BPF programs"),
                      "set STEPSCOPE_WITHOUT=bpf to do without them");
  }
  hooked_ = true;
  return absl::OkStatus();
}

KernelProbes::~KernelProbes() { programs::destroy(skeleton_); }

std::optional<uint32_t> KernelProbes::IndexOf(const python_layout& layout) {
  python_layout* layouts = skeleton_->bss->python_layouts;
  for (uint32_t i = 0; i < layout_count_; ++i) {
    if (std::memcmp(&layouts[i], &layout, sizeof layout) == 0) return i;
  }
  if (layout_count_ == MAX_PYTHON_LAYOUTS) return std::nullopt;
  layouts[layout_count_] = layout;
  return layout_count_++;
}

absl::StatusOr<std::shared_ptr<KernelProbes::Sampler>> KernelProbes::SamplerFor(
    const SamplingEvent& event) {
  std::erase_if(samplers_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Sampler>& known = samplers_[{event.name(), event.hz()}];
  if (std::shared_ptr<Sampler> sampler = known.lock()) return sampler;

  auto sampler = std::make_shared<Sampler>();
  sampler->id = next_sampler_id_++;
  ASSIGN_OR_RETURN(const std::vector<int> cpus, OnlineCpus());
  for (const int cpu : cpus) {
    ASSIGN_OR_RETURN(UniqueFd perf, event.OpenOn(cpu));
    ASSIGN_OR_RETURN(UniqueFd link, LinkToPerfEvent(bpf_program__fd(skeleton_->progs.on_sample),
                                                    perf.get(), sampler->id));
    sampler->descriptors.push_back(std::move(link));
  }
  known = sampler;
  return sampler;
}

absl::StatusOr<std::string> KernelProbes::Iterate(const iterator_request& request) {
  skeleton_->bss->request = request;
  const UniqueFd iterator(bpf_iter_create(bpf_link__fd(skeleton_->links.iterate)));
  if (!iterator.valid()) return ErrnoError("cannot list the host's threads");
  return ReadAll(iterator.get());
}

uint32_t KernelProbes::last_enrolled() const { return skeleton_->bss->request.enrolled; }

std::function<std::string(uint64_t)> KernelProbes::Namer() const {
  const auto program = std::make_shared<const UniqueFd>(
      fcntl(bpf_program__fd(skeleton_->progs.name_address), F_DUPFD_CLOEXEC, 0));
  return [program](uint64_t address) {
    name_request request{.address = address};
    bpf_test_run_opts run{.sz = sizeof run, .ctx_in = &request, .ctx_size_in = sizeof request};
    if (bpf_prog_test_run_opts(program->get(), &run) != 0) return std::string();
    // The kernel gives "name.isra.0 [module]", or the address itself if it has no name.
    const std::string name(request.name, strcspn(request.name, ". "));
    return name.starts_with("0x") ? std::string() : name;
  };
}

attachment_state& KernelProbes::attachment(uint32_t id) const {
  return skeleton_->bss->attachments[id];
}

std::span<thread_slot> KernelProbes::used_slots() const {
  const uint32_t used = __atomic_load_n(&skeleton_->bss->slots_used, __ATOMIC_RELAXED);
  return {slots_.as<thread_slot>(), std::min<size_t>(used, MAX_THREADS)};
}

int KernelProbes::watch_program_fd() const { return bpf_program__fd(skeleton_->progs.on_watch); }

int KernelProbes::counters_fd() const { return bpf_map__fd(skeleton_->maps.counters); }
int KernelProbes::rings_fd() const { return bpf_map__fd(skeleton_->maps.rings); }

int KernelProbes::probe_program_fd(bool multi) const {
  return bpf_program__fd(multi ? skeleton_->progs.on_multi_probe : skeleton_->progs.on_probe);
}

}  // namespace stepscope
