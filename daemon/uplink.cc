#include "daemon/uplink.h"

#include "base/systemd.h"

namespace stepscope {

Uplink::Uplink(std::unique_ptr<Client> client, Spool* spool, Attachments* attachments)
    : client_(std::move(client)),
      sender_(spool, client_.get(), [](const std::string& text) { Log(Severity::kWarning, text); }),
      fleet_link_(client_.get(), spool, attachments) {}

}  // namespace stepscope
