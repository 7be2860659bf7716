agent:
  python: shop.agent:root_agent
