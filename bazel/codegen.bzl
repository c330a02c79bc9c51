"""Code generation with the system's protoc, clang and bpftool."""

load(":cc.bzl", "cc_library")

def cc_proto(name, src, deps = [], grpc = False, **kwargs):
    """A C++ library for one .proto file, which imports by workspace-relative path.

    Args:
      name: name of the cc_library.
      src: the .proto file.
      deps: the cc_proto targets that src imports.
      grpc: whether to generate gRPC stubs too.
      **kwargs: passed to the cc_library.
    """
    stems = [src[:-len(".proto")] + s for s in [".pb"] + ([".grpc.pb"] if grpc else [])]
    plugin = " --grpc_out=$(GENDIR) --plugin=protoc-gen-grpc=$$(command -v grpc_cpp_plugin)"
    native.filegroup(
        name = name + "_protos",
        srcs = [src] + [d + "_protos" for d in deps],
        visibility = kwargs.get("visibility"),
    )
    native.genrule(
        name = name + "_gen",
        srcs = [src, name + "_protos"],
        outs = [s + ext for s in stems for ext in [".h", ".cc"]],
        cmd = "protoc -I. --cpp_out=$(GENDIR)%s $(location %s)" % (plugin if grpc else "", src),
    )
    cc_library(
        name = name,
        srcs = [s + ".cc" for s in stems],
        hdrs = [s + ".h" for s in stems],
        copts = ["-Wno-unused-parameter"],
        deps = deps + ["@system//:protobuf"] + (["@system//:grpc"] if grpc else []),
        **kwargs
    )

def bpf_skeleton(name, src, hdrs = [], **kwargs):
    """Compiles a BPF program and embeds it in NAME.skel.h, as struct NAME.

    Args:
      name: name of the cc_library and of the skeleton.
      src: the BPF C file.
      hdrs: headers that src includes.
      **kwargs: passed to the cc_library.
    """
    native.genrule(
        name = name + "_gen",
        srcs = [src] + hdrs,
        outs = [name + ".bpf.o", name + ".skel.h"],
        cmd = " && ".join([
            "clang -target bpf -mcpu=v3 -O2 -g -Wall -Werror -fdebug-compilation-dir=. -I." +
            " -idirafter /usr/include/$$(gcc -print-multiarch) -c $(location {src}) -o $(location {name}.bpf.o)",
            "PATH=$$PATH:/usr/sbin bpftool gen skeleton $(location {name}.bpf.o) name {name} >$(location {name}.skel.h)",
        ]).format(name = name, src = src),
    )
    native.cc_library(
        name = name,
        hdrs = [name + ".skel.h"],
        deps = ["@system//:bpf"],
        **kwargs
    )

def cc_embedded_text(name, src, symbol, **kwargs):
    """Embeds a text file in NAME.h, as the character array stepscope::SYMBOL.

    Args:
      name: name of the cc_library and of the header.
      src: the text file.
      symbol: name of the constant.
      **kwargs: passed to the cc_library.
    """
    native.genrule(
        name = name + "_gen",
        srcs = [src],
        outs = [name + ".h"],
        cmd = ("(echo '#pragma once'; printf 'namespace stepscope { inline constexpr char %s[] = R\"embedded(';" % symbol +
               " cat $<; echo ')embedded\"; }') >$@"),
    )
    native.cc_library(name = name, hdrs = [name + ".h"], **kwargs)
