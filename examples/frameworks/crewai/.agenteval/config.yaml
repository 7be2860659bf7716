agent:
  python: shop.crew:ShopCrew
