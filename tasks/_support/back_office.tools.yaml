# Distractors: other departments' tools, some named much like the right one. No task needs any of them.
tools:
  - name: crm_search_leads
    description: Search sales leads for business customers.
    parameters: {type: object, properties: {query: {type: string}}}
    replies: [{result: {leads: []}}]
  - name: crm_get_segment
    description: Get the marketing segment of a customer.
    parameters: {type: object, properties: {customer_id: {type: string}}}
    replies: [{result: {segment: home-cooks}}]
  - name: crm_add_tag
    description: Add a reporting tag to a customer.
    parameters: {type: object, properties: {customer_id: {type: string}, tag: {type: string}}}
    replies: [{result: {tagged: true}}]
  - name: crm_log_call
    description: Log a phone call with a customer.
    parameters: {type: object, properties: {customer_id: {type: string}, summary: {type: string}}}
    replies: [{result: {logged: true}}]
  - name: crm_merge_contacts
    description: Merge two duplicate sales contacts.
    parameters: {type: object, properties: {keep: {type: string}, drop: {type: string}}}
    replies: [{result: {merged: true}}]
  - name: crm_send_survey
    description: Send a satisfaction survey.
    parameters: {type: object, properties: {customer_id: {type: string}}}
    replies: [{result: {queued: true}}]
  - name: crm_get_churn_risk
    description: Estimate how likely a customer is to leave.
    parameters: {type: object, properties: {customer_id: {type: string}}}
    replies: [{result: {risk: 0.18}}]
  - name: crm_update_lead_address
    description: Change the address of a sales lead.
    parameters: {type: object, properties: {lead_id: {type: string}, address: {type: string}}}
    replies: [{result: {error: no such lead}}]
  - name: warehouse_find_bin
    description: Find the shelf on which a product is kept.
    parameters: {type: object, properties: {sku: {type: string}}}
    replies: [{result: {bin: B-14-3}}]
  - name: warehouse_track_pallet
    description: Track a pallet moving between warehouses.
    parameters: {type: object, properties: {pallet_id: {type: string}}}
    replies: [{result: {error: no such pallet}}]
  - name: warehouse_cancel_pick
    description: Cancel a picking job. The order stays open.
    parameters: {type: object, properties: {pick_id: {type: string}}}
    replies: [{result: {error: no such picking job}}]
  - name: warehouse_print_label
    description: Print a shelf label for a product.
    parameters: {type: object, properties: {sku: {type: string}}}
    replies: [{result: {printed: true}}]
  - name: warehouse_report_damage
    description: Write off stock that was damaged in the warehouse.
    parameters: {type: object, properties: {sku: {type: string}}}
    replies: [{result: {written_off: 1}}]
  - name: warehouse_request_count
    description: Ask for a shelf to be recounted.
    parameters: {type: object, properties: {bin: {type: string}}}
    replies: [{result: {queued: true}}]
  - name: warehouse_order_stock
    description: Order more of a product from its supplier.
    parameters: {type: object, properties: {sku: {type: string}}}
    replies: [{result: {purchase_order: PO-3310}}]
  - name: warehouse_list_docks
    description: List the loading docks that are free.
    parameters: {type: object, properties: {}}
    replies: [{result: {docks: [2, 5]}}]
  - name: finance_refund_supplier
    description: Return an overpayment to a supplier.
    parameters: {type: object, properties: {supplier_id: {type: string}}}
    replies: [{result: {error: no such supplier}}]
  - name: finance_refund_report
    description: Get the total of all refunds in a month.
    parameters: {type: object, properties: {month: {type: string}}}
    replies: [{result: {total: 18240.00}}]
  - name: finance_get_supplier_invoice
    description: Get an invoice that a supplier sent to the shop.
    parameters: {type: object, properties: {invoice_id: {type: string}}}
    replies: [{result: {error: no such invoice}}]
  - name: finance_exchange_rate
    description: Get today's exchange rate from yuan.
    parameters: {type: object, properties: {currency: {type: string}}}
    replies: [{result: {error: no rate has been published yet}}]
  - name: finance_list_chargebacks
    description: List the card disputes opened in a month.
    parameters: {type: object, properties: {month: {type: string}}}
    replies: [{result: {chargebacks: []}}]
  - name: finance_get_tax_rate
    description: Get the sales tax rate of a region.
    parameters: {type: object, properties: {region: {type: string}}}
    replies: [{result: {percent: 13}}]
  - name: finance_submit_expense
    description: Submit a staff expense claim.
    parameters: {type: object, properties: {description: {type: string}}}
    replies: [{result: {submitted: true}}]
  - name: finance_get_settlement
    description: Get the card processor's payout for a day.
    parameters: {type: object, properties: {day: {type: string}}}
    replies: [{result: {amount: 52310.00}}]
  - name: marketing_list_campaigns
    description: List the running advertising campaigns.
    parameters: {type: object, properties: {}}
    replies: [{result: {campaigns: [winter-kitchen]}}]
  - name: marketing_pause_campaign
    description: Pause an advertising campaign for all customers.
    parameters: {type: object, properties: {campaign: {type: string}}}
    replies: [{result: {paused: true}}]
  - name: marketing_draft_coupon
    description: Draft a coupon for a future campaign.
    parameters: {type: object, properties: {campaign: {type: string}}}
    replies: [{result: {status: draft}}]
  - name: marketing_send_newsletter
    description: Send a newsletter to a whole segment.
    parameters: {type: object, properties: {segment: {type: string}, subject: {type: string}}}
    replies: [{result: {queued: true}}]
  - name: marketing_search_reviews
    description: Search the published reviews of a product.
    parameters: {type: object, properties: {sku: {type: string}}}
    replies: [{result: {reviews: []}}]
  - name: marketing_get_competitor_price
    description: Get another shop's price for a product.
    parameters: {type: object, properties: {sku: {type: string}}}
    replies: [{result: {error: no listing was found}}]
  - name: marketing_get_page_views
    description: Get last week's views of a product page.
    parameters: {type: object, properties: {sku: {type: string}}}
    replies: [{result: {views: 1840}}]
  - name: marketing_schedule_post
    description: Schedule a social media post.
    parameters: {type: object, properties: {text: {type: string}}}
    replies: [{result: {scheduled: true}}]
